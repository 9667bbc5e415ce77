// The workers that run the module's threads. src/platform/wasm/threads.c is the other side.
import { node } from "./node.js";

export interface ThreadStart {
  module: WebAssembly.Module;
  memory: WebAssembly.Memory;
  worker: number;
}

// A text, so that it needs no file of its own, and no bundler rewrites it. The binding's imports
// are never called here.
const SERVE = `({ module, memory, worker }, port) => {
  const imports = {};
  for (const { module: from, name } of WebAssembly.Module.imports(module))
    (imports[from] ??= {})[name] = () => 0;
  const origin = performance.timeOrigin;
  Object.assign(imports.env, {
    memory,
    milliseconds: () => origin + performance.now(),
    worker_is_ready: () => port.postMessage(0),
  });
  const { exports } = new WebAssembly.Instance(module, imports);
  exports._emscripten_stack_restore(worker);
  exports.serve(worker);
}`;

export function canShareMemory(): boolean {
  return node !== undefined || globalThis.crossOriginIsolated === true;
}

/** Browsers count hyperthreads, which add little. */
export function defaultThreads(): number {
  const processors =
    node?.getBuiltinModule("node:os").availableParallelism() ?? navigator.hardwareConcurrency ?? 1;
  return Math.min(processors, Math.max(2, Math.ceil(processors / 2)), 8);
}

function startInNode(start: ThreadStart, settle: (isReady: boolean) => void): void {
  const { Worker } = node!.getBuiltinModule("node:worker_threads");
  const source = `const { workerData, parentPort } = process.getBuiltinModule("node:worker_threads");
    (${SERVE})(workerData, parentPort)`;
  const worker = new Worker(source, { eval: true, workerData: start, execArgv: [] });
  worker.on("error", () => settle(false));
  worker.on("message", () => {
    worker.unref();
    settle(true);
  });
}

let script: string | undefined;

function startInBrowser(start: ThreadStart, settle: (isReady: boolean) => void): void {
  const source = `onmessage = ({ data }) => (${SERVE})(data, self)`;
  script ??= URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
  const worker = new Worker(script, { name: "linnet" });
  worker.onerror = () => settle(false);
  worker.onmessage = () => settle(true);
  worker.postMessage(start);
}

/** False if it is refused, as by a content security policy. */
export function startWorker(start: ThreadStart): Promise<boolean> {
  const launch = node ? startInNode : startInBrowser;
  return new Promise<boolean>((settle) => launch(start, settle)).catch(() => false);
}
