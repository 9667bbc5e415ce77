// Between the values that programs use and those of the engine.
import { classOf, ELEMENTS, typeOfCode } from "./elements.js";
import { LinnetError } from "./errors.js";
import { bytesOf } from "./module.js";
import { Tensor } from "./tensor.js";
import { isContainer, MAP_KEYS, OPTIONAL, SEQUENCE, type RawValue } from "./values.js";

/** A sequence is an array, a map a Map, and an optional its item or null. */
export type Value = Tensor | Value[] | Map<string | bigint, string | number | bigint> | null;

function wrong(name: string, expected: string, value: unknown): LinnetError {
  return new LinnetError(
    "INVALID_ARGUMENT",
    `input '${name}' must be ${expected}, not ${classOf(value)}`,
  );
}

/** It takes the tensors of other copies of this package, and ONNX Runtime's. */
function tensorToRaw(name: string, value: unknown): RawValue {
  const { type, dims, data } = (value ?? {}) as Tensor;
  if (!Object.hasOwn(ELEMENTS, type) || !Array.isArray(dims)) throw wrong(name, "a Tensor", value);
  const checked = new Tensor(type, data, dims).data;
  const stray = Array.isArray(checked) ? checked.findIndex((text) => typeof text !== "string") : -1;
  if (stray >= 0) throw wrong(name, "strings", checked[stray]);
  return {
    type: ELEMENTS[type].code,
    dims,
    data: Array.isArray(checked) ? checked : bytesOf(checked),
  };
}

function itemsToRaw(name: string, value: unknown, type: number): RawValue[] {
  if (type & OPTIONAL) return value === null ? [] : [toRaw(name, value, type & ~OPTIONAL)];
  if (type & SEQUENCE) {
    if (!Array.isArray(value)) throw wrong(name, "an Array", value);
    return value.map((item) => toRaw(name, item, type & ~SEQUENCE));
  }
  if (classOf(value) !== "Map") throw wrong(name, "a Map", value);
  const map = value as Map<any, any>;
  const keys = new Tensor(typeOfCode((type & MAP_KEYS) >> 8), [...map.keys()]);
  const values = new Tensor(typeOfCode(type & 0xff), [...map.values()]);
  return [tensorToRaw(name, keys), tensorToRaw(name, values)];
}

export function toRaw(name: string, value: unknown, type: number): RawValue {
  return isContainer(type)
    ? { type, items: itemsToRaw(name, value, type) }
    : tensorToRaw(name, value);
}

export function fromRaw(value: RawValue): Value {
  if ("data" in value) {
    const type = typeOfCode(value.type);
    const data = Array.isArray(value.data)
      ? value.data
      : new ELEMENTS[type].array!(value.data.buffer);
    return new Tensor(type, data, value.dims);
  }
  const items = value.items.map(fromRaw);
  if (value.type & OPTIONAL) return items[0] ?? null;
  if (value.type & SEQUENCE) return items;
  const [keys, values] = (items as Tensor[]).map(({ data }) => data as ArrayLike<any>);
  return new Map(Array.from(keys, (key, i) => [key, values[i]]));
}
