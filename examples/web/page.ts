import { env, runtimeInfo } from "linnet-runtime";
import { startDigits } from "./digits.js";
import { byId } from "./dom.js";
import { inspect } from "./inspector.js";

// A large model then leaves the page free.
env.wasm.proxy = true;

const chooser = byId<HTMLInputElement>("files");
chooser.onchange = () => {
  inspect([...chooser.files!]);
  chooser.value = "";
};
document.ondragover =
  document.ondragleave =
  document.ondrop =
    (event) => {
      event.preventDefault();
      document.body.classList.toggle("dragging", event.type === "dragover");
      if (event.type === "drop") inspect([...event.dataTransfer!.files]);
    };

try {
  const digits = new File([await (await fetch("digits.onnx")).blob()], "digits.onnx");
  const { threads } = await startDigits(digits);
  const simd = (await runtimeInfo()).simd === "relaxed" ? "relaxed SIMD" : "SIMD";
  byId("runtime").textContent =
    `WebAssembly with ${simd}, on ${threads} thread${threads > 1 ? "s" : ""}`;
  inspect([digits]);
} catch (error) {
  byId("runtime").textContent = (error as Error).message;
}
