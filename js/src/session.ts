import { fromRaw, toRaw, type Value } from "./convert.js";
import { typeOfCode, type ElementType } from "./elements.js";
import type { GraphNode, Loaded, Port, Step } from "./engine.js";
import { LinnetError } from "./errors.js";
import { toRequest, toSource, type FileType, type SessionOptions as Options } from "./options.js";
import type { AnyEngine } from "./proxy.js";
import { currentEngine } from "./runtime.js";
import type { Tensor } from "./tensor.js";
import { isContainer } from "./values.js";

export declare namespace InferenceSession {
  type SessionOptions = Options;
  type OnnxValueMapType = { readonly [name: string]: Tensor };
  type FeedsType = { readonly [name: string]: Value };
  /** A tensor is written in place. */
  type FetchesType = readonly string[] | { readonly [name: string]: Tensor | null };
  /** An output that is not a tensor is another kind of `Value`. */
  type ReturnType = OnnxValueMapType;

  interface RunOptions {
    /** Seconds, after which the run is stopped with an error. */
    timeLimit?: number;
    terminate?: boolean;
    [ignored: string]: unknown;
  }

  type ValueMetadata =
    | { name: string; isTensor: false }
    | { name: string; isTensor: true; type: ElementType; shape: readonly (number | string)[] };

  interface Graph {
    nodes: readonly GraphNode[];
    values: readonly ValueMetadata[];
  }
}

function metadataOf({ name, type, shape }: Port): InferenceSession.ValueMetadata {
  return isContainer(type) || !type
    ? { name, isTensor: false }
    : { name, isTensor: true, type: typeOfCode(type), shape: shape ?? [] };
}

function unknownName(kind: string, name: string, names: readonly string[]): LinnetError {
  const known = names.map((one) => `'${one}'`).join(", ") || "none";
  return new LinnetError(
    "INVALID_ARGUMENT",
    `the model has no ${kind} named '${name}'; its ${kind}s are: ${known}`,
  );
}

function checkFit(name: string, given: Tensor, made: Tensor): void {
  const [wanted, found] = [made, given].map((t) => `${t.type} [${t.dims}]`);
  if (wanted !== found)
    throw new LinnetError(
      "INVALID_ARGUMENT",
      `output '${name}' is ${wanted}, but its tensor is ${found}`,
    );
}

function copyInto(given: Tensor, made: Tensor): Tensor {
  if (Array.isArray(given.data)) Object.assign(given.data, made.data);
  else given.data.set(made.data as never);
  return given;
}

type Held = { engine: AnyEngine; session?: number };

async function free(held: Held): Promise<void> {
  const { engine, session } = held;
  held.session = undefined;
  if (session) await engine.release(session);
}

/** Frees a session that was dropped without being released. */
const forgotten = new FinalizationRegistry<Held>((held) => free(held).catch(() => {}));

export class InferenceSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  /** How many it got, with its caller's. */
  readonly threads: number;
  /** Its steps after all rewrites. Empty without the option `keepGraph`. */
  readonly graph: InferenceSession.Graph;
  private readonly feedPorts: Port[];
  private readonly feedNames: Set<string>;
  private isReleased = false;
  private profile?: Step[];
  private readonly free: () => Promise<void>;

  private constructor(
    private readonly engine: AnyEngine,
    private readonly loaded: Loaded,
  ) {
    this.inputNames = loaded.inputs.map(({ name }) => name);
    this.outputNames = loaded.outputs.map(({ name }) => name);
    this.inputMetadata = loaded.inputs.map(metadataOf);
    this.outputMetadata = loaded.outputs.map(metadataOf);
    this.threads = loaded.threads;
    this.feedPorts = [...loaded.inputs, ...loaded.overridables];
    this.feedNames = new Set(this.feedPorts.map(({ name }) => name));
    this.graph = { nodes: loaded.nodes, values: loaded.values.map(metadataOf) };
    const held = { engine, session: loaded.session };
    forgotten.register(this, held);
    this.free = () => free(held);
  }

  static create(model: FileType, options?: Options): Promise<InferenceSession>;
  static create(
    buffer: ArrayBufferLike,
    offset: number,
    length?: number,
    options?: Options,
  ): Promise<InferenceSession>;
  static async create(model: FileType, ...rest: unknown[]): Promise<InferenceSession> {
    const [offset, length] = rest.filter((x) => typeof x === "number");
    const options = (rest.find((x) => x !== undefined && typeof x !== "number") ?? {}) as Options;
    const source =
      offset === undefined ? model : new Uint8Array(model as ArrayBuffer, offset, length);
    const request = toRequest(toSource(source), options);
    const engine = await currentEngine();
    const session = new InferenceSession(engine, await engine.load(request));
    if (options.enableProfiling) session.startProfiling();
    return session;
  }

  private inputsOf(feeds: InferenceSession.FeedsType) {
    if (typeof feeds !== "object" || feeds === null || Array.isArray(feeds))
      throw new TypeError("the feeds must be an object with a tensor for each input's name");
    const stray = Object.keys(feeds).find((name) => !this.feedNames.has(name));
    if (stray !== undefined) throw unknownName("input", stray, this.inputNames);
    return this.feedPorts.map(({ name, type }, i) => {
      if (Object.hasOwn(feeds, name) && feeds[name] !== undefined)
        return toRaw(name, feeds[name], type);
      if (i >= this.inputNames.length) return null;
      throw new LinnetError("INVALID_ARGUMENT", `input '${name}' is missing in 'feeds'`);
    });
  }

  /** An object is the fetches if it names an output, and else the options. */
  private readFetches(given: unknown): Map<string, Tensor | null> | undefined {
    const isList = Array.isArray(given);
    const entries = isList
      ? given.map((name) => [name, null] as const)
      : Object.entries(given ?? {});
    const isOutput = ([name]: readonly [string, unknown]) => this.outputNames.includes(name);
    if (!isList && !entries.some((entry) => isOutput(entry) && typeof entry[1] === "object"))
      return undefined;
    const stray = entries.find((entry) => !isOutput(entry));
    if (stray) throw unknownName("output", stray[0], this.outputNames);
    if (!entries.length) throw new TypeError("the fetches are empty");
    return new Map(entries as [string, Tensor | null][]);
  }

  run(
    feeds: InferenceSession.FeedsType,
    options?: InferenceSession.RunOptions,
  ): Promise<InferenceSession.ReturnType>;
  run(
    feeds: InferenceSession.FeedsType,
    fetches: InferenceSession.FetchesType,
    options?: InferenceSession.RunOptions,
  ): Promise<InferenceSession.ReturnType>;
  async run(feeds: InferenceSession.FeedsType, second?: unknown, third?: unknown) {
    const fetches = this.readFetches(second);
    const { timeLimit, terminate } = ((fetches ? third : second) ??
      {}) as InferenceSession.RunOptions;
    if (this.isReleased) throw new LinnetError("INVALID_ARGUMENT", "the session has been released");
    if (terminate) throw new LinnetError("STOPPED", "the run was stopped by its option terminate");
    const profile = this.profile;
    const { outputs, steps } = await this.engine.run({
      session: this.loaded.session,
      inputs: this.inputsOf(feeds),
      isWanted: this.outputNames.map((name) => fetches?.has(name) ?? true),
      isProfiled: profile !== undefined,
      timeLimit,
    });
    for (const step of steps) profile?.push(step);
    const made = outputs.flatMap((raw, i) =>
      raw ? [[this.outputNames[i], fromRaw(raw) as Tensor] as const] : [],
    );
    for (const [name, tensor] of made)
      if (fetches?.get(name)) checkFit(name, fetches.get(name)!, tensor);
    return Object.fromEntries(
      made.map(([name, tensor]) => [
        name,
        fetches?.get(name) ? copyInto(fetches.get(name)!, tensor) : tensor,
      ]),
    );
  }

  startProfiling(): void {
    this.profile = [];
  }

  /** Gives the steps of each run since the start. */
  endProfiling(): Step[] {
    const steps = this.profile ?? [];
    this.profile = undefined;
    return steps;
  }

  /** Runs that have begun still finish. */
  async release(): Promise<void> {
    this.isReleased = true;
    await this.free();
  }
}
