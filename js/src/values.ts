// Tensors and containers, to and from the module's memory.
import { LinnetError } from "./errors.js";
import type { Module } from "./module.js";

/** A value that can be posted to a worker. Its type is a linnet_type. */
export type RawTensor = { type: number; dims: readonly number[]; data: Uint8Array | string[] };
export type RawValue = RawTensor | { type: number; items: RawValue[] };

export const STRING = 8;
export const MAP_KEYS = 0xff00;
export const SEQUENCE = 0x10000;
export const OPTIONAL = 0x20000;

export function isContainer(type: number): boolean {
  return type > 0xff;
}

const encoder = new TextEncoder();

function elementsOf(m: Module, tensor: number, type: number): Uint8Array {
  const bits = m.call("linnet_tensor_count", tensor) * m.call("linnet_type_bits", type);
  return m.bytes(m.call("linnet_tensor_data", tensor), Math.ceil(bits / 8));
}

function fill(m: Module, tensor: number, { type, dims, data }: RawTensor): void {
  const room = Array.isArray(data)
    ? m.call("linnet_tensor_count", tensor)
    : elementsOf(m, tensor, type).length;
  if (data.length !== room)
    throw new LinnetError("INVALID_ARGUMENT", `a tensor's data does not fit its dims [${dims}]`);
  if (!Array.isArray(data)) return elementsOf(m, tensor, type).set(data);
  data.forEach((text, i) => {
    const bytes = encoder.encode(text);
    m.bytes(m.make("linnet_tensor_resize_string", tensor, i, bytes.length), bytes.length).set(
      bytes,
    );
  });
}

/** Adds what it makes to `owned`, which the caller releases even after a failure. */
export function upload(m: Module, value: RawValue, owned: number[]): number {
  if ("items" in value) {
    const items = Uint32Array.from(value.items, (item) => upload(m, item, owned));
    owned.push(
      m.lend(items, (at) => m.make("linnet_container_create", value.type, at, items.length)),
    );
    return owned.at(-1)!;
  }
  const dims = BigInt64Array.from(value.dims, BigInt);
  const tensor = m.lend(dims, (at) => m.make("linnet_tensor_create", value.type, at, dims.length));
  owned.push(tensor);
  fill(m, tensor, value);
  return tensor;
}

export function download(m: Module, tensor: number): RawValue {
  const type = m.call("linnet_tensor_type", tensor);
  if (isContainer(type)) {
    const length = m.call("linnet_container_count", tensor);
    const item = (i: number) => download(m, m.call("linnet_container_item", tensor, i));
    return { type, items: Array.from({ length }, (_, i) => item(i)) };
  }
  const dims = m.dims(m.call("linnet_tensor_dims", tensor), m.call("linnet_tensor_rank", tensor));
  if (type !== STRING) return { type, dims, data: elementsOf(m, tensor, type).slice() };
  const length = m.call("linnet_tensor_count", tensor);
  const text = (i: number) => m.text(...m.callWithResult("linnet_tensor_string", tensor, i));
  return { type, dims, data: Array.from({ length }, (_, i) => text(i)) };
}
