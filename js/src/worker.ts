// The worker of env.wasm.proxy.
import { Engine, type RunResult } from "./engine.js";
import { LinnetError, messageOf } from "./errors.js";
import type { ModuleSettings } from "./module.js";
import { node, type NodePort } from "./node.js";
import type { Reply, Request } from "./proxy.js";

const parent = node?.getBuiltinModule("node:worker_threads").parentPort;
const port: Pick<NodePort, "postMessage"> = parent ?? (self as unknown as NodePort);
let engine: Engine;

async function perform({ method, argument }: Request): Promise<unknown> {
  if (method !== "start") return engine[method](argument as never);
  engine = await Engine.start(argument as ModuleSettings);
}

function buffersOf({ outputs }: RunResult): Transferable[] {
  return outputs.flatMap((y) =>
    y && "data" in y && !Array.isArray(y.data) ? [y.data.buffer as ArrayBuffer] : [],
  );
}

async function answer(request: Request): Promise<void> {
  const reply: Reply = { id: request.id };
  try {
    const result = await perform(request);
    port.postMessage(
      { ...reply, result },
      request.method === "run" ? buffersOf(result as RunResult) : [],
    );
  } catch (error) {
    const code = error instanceof LinnetError ? error.code : "DEVICE_ERROR";
    port.postMessage({ ...reply, error: { code, message: messageOf(error) } });
  }
}

if (parent) parent.on("message", answer);
else self.onmessage = ({ data }) => answer(data);
