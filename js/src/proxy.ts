// An engine in a worker of its own. worker.ts is the other side.
import type { Engine } from "./engine.js";
import { LinnetError, messageOf, type ErrorCode } from "./errors.js";
import type { ModuleSettings } from "./module.js";
import { node } from "./node.js";

export type AnyEngine = Pick<Engine, "info" | "load" | "run" | "release">;
export type Request = { id: number; method: keyof AnyEngine | "start"; argument: unknown };
export type Reply = { id: number; result?: unknown; error?: { code: ErrorCode; message: string } };

interface Link {
  postMessage(request: Request): void;
  ref?(): void;
  unref?(): void;
}

function connect(onReply: (reply: Reply) => void, onFailure: (reason: string) => void): Link {
  if (node) {
    const { Worker: Thread } = node.getBuiltinModule("node:worker_threads");
    const thread = new Thread(new URL(import.meta.url.replace(/[^/]*$/, "worker.js")), {
      execArgv: [],
    });
    thread.on("message", onReply);
    thread.on("error", (error) => onFailure(messageOf(error)));
    return thread;
  }
  // Bundlers look for just this form.
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  worker.onmessage = ({ data }) => onReply(data);
  worker.onerror = ({ message }) => onFailure(message ?? "its script, worker.js, did not load");
  return worker;
}

export async function startProxy(settings: ModuleSettings): Promise<AnyEngine> {
  const waiting = new Map<number, (reply: Reply) => void>();
  let count = 0;
  let failure: Reply["error"];
  const link = connect(
    (reply) => waiting.get(reply.id)?.(reply),
    (reason) => {
      failure = { code: "DEVICE_ERROR", message: `the worker of env.wasm.proxy failed: ${reason}` };
      for (const [id, settle] of waiting) settle({ id, error: failure });
    },
  );
  const call = (method: Request["method"]) => (argument?: unknown) =>
    new Promise<any>((resolve, reject) => {
      if (failure) throw new LinnetError(failure.code, failure.message);
      const id = ++count;
      link.postMessage({ id, method, argument });
      // In Node, it keeps the process alive only while it has work.
      link.ref?.();
      waiting.set(id, ({ result, error }) => {
        waiting.delete(id);
        if (!waiting.size) link.unref?.();
        if (error) reject(new LinnetError(error.code, error.message));
        else resolve(result);
      });
    });
  await call("start")(settings);
  return { info: call("info"), load: call("load"), run: call("run"), release: call("release") };
}
