// Sessions in one instance of the module. All that goes in or out can be posted to a worker.
import type { Simd } from "./compile.js";
import { beside, nameOf, readFile, type FileSource } from "./files.js";
import { Module, type ModuleSettings } from "./module.js";
import { defaultThreads } from "./threads.js";
import { download, upload, type RawValue } from "./values.js";

export interface LoadRequest {
  model: FileSource;
  externalData: [string, FileSource][];
  fixedDims: [string, number][];
  settings: [string, string][];
  threads?: number;
  plain?: boolean;
  outline?: boolean;
  memoryLimit?: number;
}

export interface Port {
  name: string;
  type: number;
  /** A free axis is its name, or -1. Null if the rank is not declared. */
  shape: (number | string)[] | null;
}

/** A step of the session, after all rewrites. */
export interface GraphNode {
  name: string;
  kernel: string;
  /** Places among the graph's values. */
  inputs: number[];
  outputs: number[];
}

export interface Step {
  name: string;
  kernel: string;
  /** Its place among the graph's nodes, or -1. */
  node: number;
  milliseconds: number;
}

export interface Loaded {
  session: number;
  threads: number;
  inputs: Port[];
  outputs: Port[];
  overridables: Port[];
  values: Port[];
  nodes: GraphNode[];
}

export interface RunRequest {
  session: number;
  /** The inputs, and then the overridables, null for their defaults. */
  inputs: (RawValue | null)[];
  isWanted: boolean[];
  isProfiled?: boolean;
  timeLimit?: number;
}

export interface RunResult {
  outputs: (RawValue | null)[];
  steps: Step[];
}

export interface RuntimeInfo {
  simd: Simd;
  /** The size of the module's memory, which never shrinks. */
  memoryBytes: number;
}

const NONE = 0xffffffff;

export class Engine {
  private constructor(private readonly m: Module) {}

  static async start(settings: ModuleSettings): Promise<Engine> {
    return new Engine(await Module.load(settings));
  }

  async info(): Promise<RuntimeInfo> {
    return { simd: this.m.simd, memoryBytes: this.m.memoryBytes };
  }

  private addFile(loader: number, name: string, source: FileSource): Promise<void> {
    const m = this.m;
    return readFile(source, (size) => {
      const data = m.lend(name, (at) => m.make("loader_add_file", loader, at, size));
      return (piece, offset) => m.bytes(data + offset, piece.length).set(piece);
    });
  }

  /** External data that was not given is looked for beside the model. */
  private async read(loader: number, { model, externalData }: LoadRequest): Promise<void> {
    await this.addFile(loader, nameOf(model), model);
    for (const [location, source] of externalData) await this.addFile(loader, location, source);
    for (const added = new Set<string>(); ; ) {
      const [status, missing] = this.m.callWithResult("loader_read", loader);
      const error = this.m.errorOf(status);
      if (!error) return;
      const location = missing ? this.m.text(missing) : "";
      const source = location && !added.has(location) && beside(model, location);
      if (!source) throw error;
      added.add(location);
      await this.addFile(loader, location, source);
    }
  }

  private describe(session: number): Loaded {
    const m = this.m;
    const lists: Port[][] = [[], [], [], []];
    const nodes: GraphNode[] = [];
    const places = (at: number, count: number) => [...m.words(at, count)].filter((i) => i !== NONE);
    m.listeners.port = (list, name, type, rank, dims, dimNames) => {
      const nameOfAxis = (axis: number) => m.text(m.words(dimNames, rank)[axis]) || -1;
      const shape = rank < 0 ? null : m.dims(dims, rank).map((n, i) => (n < 0 ? nameOfAxis(i) : n));
      lists[list].push({ name: m.text(name), type, shape });
    };
    m.listeners.node = (name, kernel, inputs, inputCount, outputs, outputCount) =>
      nodes.push({
        name: m.text(name),
        kernel: m.text(kernel),
        inputs: places(inputs, inputCount),
        outputs: places(outputs, outputCount),
      });
    m.call("describe_session", session);
    const [inputs, outputs, overridables, values] = lists;
    const threads = m.call("linnet_session_threads", session);
    return { session, threads, inputs, outputs, overridables, values, nodes };
  }

  async load(request: LoadRequest): Promise<Loaded> {
    const m = this.m;
    const threads = m.provideThreads(request.threads || defaultThreads());
    const loader = m.make("loader_create");
    try {
      await this.read(loader, request);
      for (const [name, size] of request.fixedDims)
        m.lend(name, (at) => m.check("loader_fix_dim", loader, at, size));
      for (const [key, setting] of request.settings)
        m.lend(key, (k) => m.lend(setting, (s) => m.check("loader_set_option", loader, k, s)));
      const how = [await threads, request.plain, request.outline, request.memoryLimit];
      return this.describe(m.make("loader_finish", loader, ...how.map((x) => Number(x ?? 0))));
    } finally {
      m.call("loader_release", loader);
    }
  }

  async run({ session, inputs, isWanted, isProfiled, timeLimit }: RunRequest): Promise<RunResult> {
    const m = this.m;
    const owned: number[] = [];
    const steps: Step[] = [];
    m.listeners.step = (name, kernel, node, seconds) =>
      steps.push({ name: m.text(name), kernel: m.text(kernel), node, milliseconds: 1e3 * seconds });
    try {
      const values = new Uint32Array(inputs.length + isWanted.length);
      values.set(inputs.map((value) => (value ? upload(m, value, owned) : 0)));
      const made = m.lend(values, (at) => {
        m.check("run_session", session, at, inputs.length, isProfiled ? 1 : 0, timeLimit ?? 0);
        return [...m.words(at + 4 * inputs.length, isWanted.length)];
      });
      owned.push(...made);
      return {
        outputs: made.map((tensor, i) => (isWanted[i] ? download(m, tensor) : null)),
        steps,
      };
    } finally {
      for (const tensor of owned) m.call("linnet_tensor_release", tensor);
    }
  }

  async release(session: number): Promise<void> {
    this.m.call("linnet_session_release", session);
  }
}
