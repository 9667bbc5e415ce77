export const VERSION = "0.1.0";

export interface WebAssemblyFlags {
  /** The threads of a session, with its caller's. 0 or none chooses. */
  numThreads?: number;
  /** Runs sessions in a worker, so that the caller's thread stays free. */
  proxy?: boolean;
  /** `"fixed"` or `false` leaves relaxed SIMD out, for the same bits on every machine. */
  simd?: boolean | "fixed" | "relaxed";
  /** A folder with Linnet's `.wasm` files, for when they are not beside its script. */
  wasmPaths?: string | Record<string, string | URL>;
  /** The most bytes that the module's memory may grow to. */
  maximumMemory?: number;
  [ignored: string]: unknown;
}

export interface Env {
  wasm: WebAssemblyFlags;
  /** It has no `web`, from which programs make an address for ONNX Runtime's own files. */
  readonly versions: { readonly common: string; readonly linnet: string };
  logLevel?: "verbose" | "info" | "warning" | "error" | "fatal";
  debug?: boolean;
  trace?: boolean;
  webgl: Record<string, unknown>;
  webgpu: Record<string, unknown>;
}

export const env: Env = {
  wasm: {},
  versions: { common: VERSION, linnet: VERSION },
  logLevel: "warning",
  webgl: {},
  webgpu: {},
};
