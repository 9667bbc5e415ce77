// ONNX Runtime's session options, as a request to the engine.
import { classOf } from "./elements.js";
import type { LoadRequest } from "./engine.js";
import { env } from "./env.js";
import { LinnetError } from "./errors.js";
import { absolute, type FileSource } from "./files.js";
import { bytesOf } from "./module.js";

export type FileType = string | URL | Blob | Uint8Array | ArrayBufferLike;

export interface SessionOptions {
  /** If given, it must include `"wasm"` or `"cpu"`. */
  executionProviders?: readonly (string | { readonly name: string; [ignored: string]: unknown })[];
  /** Default: `env.wasm.numThreads`. */
  intraOpNumThreads?: number;
  freeDimensionOverrides?: Readonly<Record<string, number>>;
  /** Files that are not given are looked for beside a model that has a URL or a path. */
  externalData?: readonly (string | { path: string; data: FileType })[];
  enableProfiling?: boolean;
  /** `cpu` has Linnet's options, such as `{ skip_padding: "always" }`. */
  extra?: { cpu?: Record<string, string | number | boolean>; [ignored: string]: unknown };
  /** Fills in the session's `graph`. */
  keepGraph?: boolean;
  [ignored: string]: unknown;
}

const MOST_THREADS = 256;

export function toSource(given: unknown): FileSource {
  const name = classOf(given);
  if (name === "String" || name === "URL") return absolute(given as string);
  if (given instanceof Blob) return given;
  if (ArrayBuffer.isView(given)) return bytesOf(given);
  if (name.endsWith("ArrayBuffer")) return new Uint8Array(given as ArrayBuffer);
  throw new TypeError(`a file must be a URL, a path, a Blob or bytes, not ${name}`);
}

function wholeNumber(name: string, given: number, most: number): number {
  if (Number.isInteger(given) && given >= 0 && given <= most) return given;
  throw new LinnetError(
    "INVALID_ARGUMENT",
    `${name} must be a whole number from 0 to ${most}, not ${given}`,
  );
}

function checkSupported({ executionProviders = [], ...rest }: SessionOptions): void {
  const names = executionProviders.map((one) => (typeof one === "string" ? one : one.name));
  if (names.length && !names.includes("wasm") && !names.includes("cpu"))
    throw new LinnetError(
      "UNSUPPORTED",
      `no available backend found: Linnet has 'wasm' here, and not ${names.join(" or ")}`,
    );
  const places = [rest.preferredOutputLocation ?? []].flatMap((x) =>
    typeof x === "string" ? x : Object.values(x),
  );
  if (places.some((place) => place !== "cpu" && place !== "cpu-pinned"))
    throw new LinnetError("UNSUPPORTED", "preferredOutputLocation can only be 'cpu'");
  if (rest.optimizedModelFilePath)
    throw new LinnetError("UNSUPPORTED", "optimizedModelFilePath is not supported");
}

export function toRequest(model: FileSource, options: SessionOptions): LoadRequest {
  if (typeof options !== "object" || options === null)
    throw new TypeError("the options must be an object");
  checkSupported(options);
  const { externalData = [], freeDimensionOverrides = {}, extra } = options;
  return {
    model,
    externalData: externalData.map((file) =>
      typeof file === "string" ? [file, toSource(file)] : [file.path, toSource(file.data)],
    ),
    fixedDims: Object.entries(freeDimensionOverrides).map(([name, size]) => [
      name,
      wholeNumber(`the size of '${name}'`, size, 2 ** 31 - 1),
    ]),
    settings: Object.entries(extra?.cpu ?? {}).map(([key, x]) => [
      `cpu.${key}`,
      String(typeof x === "boolean" ? +x : x),
    ]),
    threads: wholeNumber(
      "the number of threads",
      options.intraOpNumThreads || env.wasm.numThreads || 0,
      MOST_THREADS,
    ),
    outline: options.keepGraph,
  };
}
