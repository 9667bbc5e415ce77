import { env } from "./env.js";
import { LinnetError } from "./errors.js";
import { runtimeInfo } from "./runtime.js";
import { InferenceSession } from "./session.js";
import { Tensor } from "./tensor.js";

export type { Value } from "./convert.js";
export type { GraphNode, RuntimeInfo, Step } from "./engine.js";
export type { Env } from "./env.js";
export type { ErrorCode } from "./errors.js";
export type { TypedTensor } from "./tensor.js";
export type OnnxValue = Tensor;

export { env, InferenceSession, LinnetError, runtimeInfo, Tensor };
export default { env, InferenceSession, LinnetError, runtimeInfo, Tensor };
