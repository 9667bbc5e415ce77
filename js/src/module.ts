// An instance of the module: its functions, its memory and its threads.
import { chooseSimd, compile, type Simd } from "./compile.js";
import { CODES, LinnetError, messageOf } from "./errors.js";
import { canShareMemory, startWorker } from "./threads.js";

export interface ModuleSettings {
  mayRelax: boolean;
  folder?: string;
  maximumMemory?: number;
}

/** What the module calls back with: see js/native/binding.c. */
export type Listeners = Partial<Record<"port" | "node" | "step", (...words: number[]) => void>>;

const PAGE = 1 << 16;
const INITIAL_PAGES = 64;
const MOST_PAGES = 1 << 16;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Shared memory reserves its maximum, which a phone may refuse. */
function reserveMemory(bytes = Infinity): WebAssembly.Memory {
  let maximum = Math.max(Math.min(Math.floor(bytes / PAGE), MOST_PAGES), INITIAL_PAGES);
  for (; maximum >= INITIAL_PAGES; maximum = Math.floor(maximum * 0.75)) {
    try {
      return new WebAssembly.Memory({ initial: INITIAL_PAGES, maximum, shared: true });
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }
  throw new LinnetError("OUT_OF_MEMORY", "out of memory: cannot reserve the module's memory");
}

export class Module {
  listeners: Listeners = {};
  private exports: Record<string, (...words: number[]) => number> = {};
  private workers: Promise<boolean>[] = [];
  private crash?: LinnetError;
  private result = 0; // a word for out-parameters

  private constructor(
    readonly simd: Simd,
    private readonly module: WebAssembly.Module,
    private readonly memory: WebAssembly.Memory,
  ) {}

  static async load(settings: ModuleSettings): Promise<Module> {
    const simd = chooseSimd(settings.mayRelax);
    const module = await compile(simd, settings.folder);
    const made = new Module(simd, module, reserveMemory(settings.maximumMemory));
    made.exports = (await WebAssembly.instantiate(module, made.imports()))
      .exports as Module["exports"];
    made.call("__wasm_call_ctors");
    made.result = made.allocate(4);
    return made;
  }

  private imports(): WebAssembly.Imports {
    const origin = performance.timeOrigin;
    const env: WebAssembly.ModuleImports = {
      memory: this.memory,
      milliseconds: () => origin + performance.now(),
      worker_is_ready: () => {},
    };
    for (const name of ["port", "node", "step"] as const)
      env[name] = (...words: number[]) => this.listeners[name]?.(...words);
    return { env };
  }

  /** Gives how many threads there are, with the caller's, up to `wanted`. */
  async provideThreads(wanted: number): Promise<number> {
    while (canShareMemory() && this.workers.length + 1 < wanted) {
      const worker = this.call("create_worker");
      if (!worker) break;
      this.workers.push(startWorker({ module: this.module, memory: this.memory, worker }));
    }
    return Math.min(wanted, 1 + (await Promise.all(this.workers)).filter(Boolean).length);
  }

  get memoryBytes(): number {
    return this.memory.buffer.byteLength;
  }

  // ---- Calls ----

  /** A trap leaves locks held and the stack unwound, so nothing is called after one. */
  call(name: string, ...words: number[]): number {
    if (this.crash) throw this.crash;
    try {
      return this.exports[name](...words) >>> 0;
    } catch (error) {
      const message = `the WebAssembly module has failed: ${messageOf(error)}`;
      throw (this.crash = new LinnetError("DEVICE_ERROR", message));
    }
  }

  /** Takes a status, and gives its error if it has one. */
  errorOf(status: number): LinnetError | undefined {
    if (!status) return undefined;
    const code = CODES[this.call("linnet_status_code", status) - 1];
    const message = this.text(this.call("linnet_status_message", status));
    this.call("linnet_status_free", status);
    return new LinnetError(code, message);
  }

  check(name: string, ...words: number[]): void {
    const error = this.errorOf(this.call(name, ...words));
    if (error) throw error;
  }

  /** For a function whose last parameter is a word that it sets. Gives its result, and that word. */
  callWithResult(name: string, ...words: number[]): [number, number] {
    return [this.call(name, ...words, this.result), this.words(this.result, 1)[0]];
  }

  make(name: string, ...words: number[]): number {
    this.check(name, ...words, this.result);
    return this.words(this.result, 1)[0];
  }

  // ---- Memory. A view is good only until the next call. ----

  bytes(address: number, size: number): Uint8Array {
    const end = (address >>> 0) + size;
    // After a worker has grown it, this thread's buffer may still be the old one.
    if (end > this.memory.buffer.byteLength) this.memory.grow(0);
    return new Uint8Array(this.memory.buffer, address >>> 0, size);
  }

  words(address: number, count: number): Uint32Array {
    return new Uint32Array(this.bytes(address, 4 * count).buffer, address >>> 0, count);
  }

  dims(address: number, rank: number): number[] {
    const bytes = this.bytes(address, 8 * rank).slice();
    return Array.from(new BigInt64Array(bytes.buffer), Number);
  }

  text(address: number, size = this.call("strlen", address)): string {
    return decoder.decode(this.bytes(address, size).slice());
  }

  private allocate(size: number): number {
    const address = this.call("malloc", size + 1);
    if (!address)
      throw new LinnetError("OUT_OF_MEMORY", `out of memory: cannot allocate ${size} bytes`);
    return address;
  }

  /** Lends `use` a copy in the module's memory. A text gets its terminator. */
  lend<T>(given: string | ArrayBufferView, use: (address: number) => T): T {
    const view = typeof given === "string" ? encoder.encode(`${given}\0`) : given;
    const address = this.allocate(view.byteLength);
    try {
      this.bytes(address, view.byteLength).set(bytesOf(view));
      return use(address);
    } finally {
      this.call("free", address);
    }
  }
}

export function bytesOf(view: ArrayBufferView): Uint8Array {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}
