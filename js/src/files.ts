// A file's bytes, a piece at a time, so that they go straight to the module's memory.
import { LinnetError, messageOf } from "./errors.js";
import { node } from "./node.js";

/** A URL or, in Node, a path; or the bytes themselves. */
export type FileSource = string | Blob | Uint8Array;

/** Gives room for so many bytes, as a function that takes each piece at its offset. */
export type FileSink = (size: number) => (piece: Uint8Array, offset: number) => void;

function isPath(address: string): boolean {
  return node !== undefined && !/^(https?|file|blob|data):/i.test(address);
}

/** A worker would resolve it against its own script. */
export function absolute(address: string | URL): string {
  const base = globalThis.document?.baseURI ?? globalThis.location?.href;
  return isPath(String(address)) ? String(address) : new URL(address, base).href;
}

/** Where the external data at `location` lies, if the model has a folder. */
export function beside(model: FileSource, location: string): string | undefined {
  if (typeof model !== "string" || /^(blob|data):/i.test(model)) return undefined;
  const path = node?.getBuiltinModule("node:path");
  if (path && isPath(model)) return path.join(path.dirname(model), location);
  return new URL(location.split("/").map(encodeURIComponent).join("/"), model).href;
}

/** For messages. A query may hold a token. */
export function nameOf(source: FileSource): string {
  if (source instanceof Blob) return (source as File).name ?? "model in memory";
  if (typeof source !== "string" || source.startsWith("data:")) return "model in memory";
  return isPath(source) ? source : source.replace(/[?#].*/, "");
}

async function pour(size: number, pieces: AsyncIterable<Uint8Array>, sink: FileSink) {
  const write = sink(size);
  let offset = 0;
  for await (const piece of pieces) {
    if (offset + piece.length <= size) write(piece, offset);
    offset += piece.length;
  }
  if (offset !== size) throw new Error("it changed while it was read");
}

/** Safari cannot iterate over a stream. */
async function* piecesOf(blob: Blob): AsyncIterable<Uint8Array> {
  const reader = blob.stream().getReader();
  for (let next; !(next = await reader.read()).done; ) yield next.value;
}

async function readPath(path: string | URL, sink: FileSink): Promise<void> {
  const file = await node!.getBuiltinModule("node:fs").promises.open(path);
  try {
    const about = await file.stat();
    if (!about.isFile()) throw new Error("it is a folder, a pipe or a device");
    await pour(
      about.size,
      file.createReadStream({ highWaterMark: 1 << 20, autoClose: false }),
      sink,
    );
  } finally {
    await file.close();
  }
}

export async function download(url: string): Promise<Response> {
  const response = await fetch(url);
  if (response.ok) return response;
  const code = response.status === 404 ? "NOT_FOUND" : "IO_ERROR";
  throw new LinnetError(code, `${nameOf(url)}: the server answered with status ${response.status}`);
}

async function read(source: FileSource, sink: FileSink): Promise<void> {
  if (typeof source === "string") {
    if (isPath(source)) return readPath(source, sink);
    if (node && /^file:/i.test(source)) return readPath(new URL(source), sink);
    // A blob knows its size, unlike a compressed response, and a browser keeps it outside the page.
    source = await (await download(source)).blob();
  }
  if (source instanceof Blob) return pour(source.size, piecesOf(source), sink);
  sink(source.length)(source, 0);
}

export async function readFile(source: FileSource, sink: FileSink): Promise<void> {
  try {
    await read(source, sink);
  } catch (error) {
    if (error instanceof LinnetError) throw error;
    if ((error as { code?: string }).code === "ENOENT")
      throw new LinnetError("NOT_FOUND", `${nameOf(source)}: no such file`);
    throw new LinnetError("IO_ERROR", `${nameOf(source)}: cannot read it: ${messageOf(error)}`);
  }
}
