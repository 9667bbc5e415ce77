// Chooses one of the two modules, and finds its file.
import { LinnetError, messageOf } from "./errors.js";
import { download, readFile } from "./files.js";
import { node } from "./node.js";

export type Simd = "fixed" | "relaxed";

/** Whether the engine accepts a function that applies this instruction to three vectors. */
function accepts(...instruction: number[]): boolean {
  const body = [0, 0x20, 0, 0x20, 0, 0x20, 0, ...instruction, 0x0b];
  const header = [0, 0x61, 0x73, 0x6d, 1, 0, 0, 0];
  const type = [1, 6, 1, 0x60, 1, 0x7b, 1, 0x7b];
  const code = [10, body.length + 2, 1, body.length, ...body];
  return WebAssembly.validate(new Uint8Array([...header, ...type, 3, 2, 1, 0, ...code]));
}

const BITSELECT = [0xfd, 0x52];
const RELAXED_MADD = [0xfd, 0x85, 0x02];

export function chooseSimd(mayRelax: boolean): Simd {
  if (!globalThis.WebAssembly || !accepts(...BITSELECT))
    throw new LinnetError("UNSUPPORTED", "this browser lacks WebAssembly with SIMD");
  return mayRelax && accepts(...RELAXED_MADD) ? "relaxed" : "fixed";
}

async function compileAt(address: string): Promise<WebAssembly.Module> {
  if (node) {
    let bytes = new Uint8Array();
    await readFile(address, (size) => ((bytes = new Uint8Array(size)), bytes.set.bind(bytes)));
    return WebAssembly.compile(bytes);
  }
  const response = await download(address);
  // Only then may the browser compile it as it arrives, and cache the result.
  return response.headers.get("content-type") === "application/wasm"
    ? WebAssembly.compileStreaming(response)
    : WebAssembly.compile(await response.arrayBuffer());
}

/** Bundlers look for just this form. */
function ownAddress(simd: Simd): URL {
  return simd === "relaxed"
    ? new URL("./linnet-relaxed.wasm", import.meta.url)
    : new URL("./linnet-fixed.wasm", import.meta.url);
}

/** `folder` comes second, since a program written for ONNX Runtime names that one's folder. */
export async function compile(simd: Simd, folder?: string): Promise<WebAssembly.Module> {
  const file = `linnet-${simd}.wasm`;
  const reasons: string[] = [];
  const addresses = [() => ownAddress(simd).href];
  if (folder) addresses.push(() => folder.replace(/\/?$/, "/") + file);
  for (const address of addresses) {
    try {
      return await compileAt(address());
    } catch (error) {
      reasons.push(messageOf(error));
    }
  }
  throw new LinnetError(
    "NOT_FOUND",
    `cannot load ${file}; put it beside the script, or in the folder env.wasm.wasmPaths: ` +
      reasons.join("; "),
  );
}
