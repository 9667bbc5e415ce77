// The engines that sessions share: one on this thread, and one for env.wasm.proxy.
import { Engine, type RuntimeInfo } from "./engine.js";
import { env } from "./env.js";
import { absolute } from "./files.js";
import { startProxy, type AnyEngine } from "./proxy.js";

const engines = new Map<boolean, Promise<AnyEngine>>();

/** One that failed to start is tried again the next time. */
export function currentEngine(): Promise<AnyEngine> {
  const { proxy, simd, wasmPaths, maximumMemory } = env.wasm;
  const isProxied = Boolean(proxy);
  if (!engines.has(isProxied)) {
    const folder = wasmPaths && typeof wasmPaths === "string" ? absolute(wasmPaths) : undefined;
    const settings = { mayRelax: simd !== "fixed" && simd !== false, folder, maximumMemory };
    const started = isProxied ? startProxy(settings) : Engine.start(settings);
    engines.set(isProxied, started);
    started.catch(() => engines.delete(isProxied));
  }
  return engines.get(isProxied)!;
}

/** Loads the module, if no session has yet. */
export async function runtimeInfo(): Promise<RuntimeInfo> {
  return (await currentEngine()).info();
}
