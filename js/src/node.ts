// Node's own modules, reached without an import that a bundler would try to follow.

export interface NodePort {
  postMessage(message: unknown, transfer?: Transferable[]): void;
  on(event: "message" | "error" | "exit", listener: (value: any) => void): void;
}

export interface NodeWorker extends NodePort {
  ref(): void;
  unref(): void;
}

interface Builtins {
  "node:fs": {
    promises: {
      open(path: string | URL): Promise<{
        stat(): Promise<{ size: number; isFile(): boolean }>;
        createReadStream(options: object): AsyncIterable<Uint8Array>;
        close(): Promise<void>;
      }>;
    };
  };
  "node:os": { availableParallelism(): number };
  "node:path": { dirname(path: string): string; join(...parts: string[]): string };
  "node:worker_threads": {
    Worker: new (source: string | URL, options: object) => NodeWorker;
    parentPort: NodePort | null;
  };
}

interface Node {
  getBuiltinModule<Name extends keyof Builtins>(name: Name): Builtins[Name];
}

const process = (globalThis as { process?: Partial<Node> }).process;

/** Undefined in a browser. */
export const node = process?.getBuiltinModule ? (process as Node) : undefined;
