// Element types, and the arrays that hold them.

export interface DataTypeMap {
  float32: Float32Array;
  uint8: Uint8Array;
  int8: Int8Array;
  uint16: Uint16Array;
  int16: Int16Array;
  int32: Int32Array;
  int64: BigInt64Array;
  string: string[];
  bool: Uint8Array;
  /** A Float16Array where the engine has that, and else the bits. */
  float16: Uint16Array;
  float64: Float64Array;
  uint32: Uint32Array;
  uint64: BigUint64Array;
  // The rest are bits, and those of under 8 are packed.
  bfloat16: Uint16Array;
  float8e4m3fn: Uint8Array;
  float8e4m3fnuz: Uint8Array;
  float8e5m2: Uint8Array;
  float8e5m2fnuz: Uint8Array;
  uint4: Uint8Array;
  int4: Uint8Array | Int8Array;
  float4e2m1: Uint8Array;
  float8e8m0: Uint8Array;
  uint2: Uint8Array;
  int2: Uint8Array;
  float6e2m3: Uint8Array;
  float6e3m2: Uint8Array;
}

export type ElementType = keyof DataTypeMap;
export type Data = DataTypeMap[ElementType];

export interface ArrayClass {
  new (buffer: ArrayBufferLike, offset?: number, length?: number): Exclude<Data, string[]>;
  from(items: readonly any[], convert?: (item: any) => any): Exclude<Data, string[]>;
  readonly name: string;
}

export interface Element {
  /** ONNX's number for it. */
  code: number;
  bits: number;
  array?: ArrayClass;
  /** Whether its array has bits and not values. */
  isRaw?: boolean;
}

const Halves = (globalThis as { Float16Array?: ArrayClass }).Float16Array;

const plain = (code: number, bits: number, array: unknown): Element => ({
  code,
  bits,
  array: array as ArrayClass,
});
const raw = (code: number, bits: number): Element => ({
  ...plain(code, bits, bits > 8 ? Uint16Array : Uint8Array),
  isRaw: true,
});

/** An array's own type is the first that has its class. */
export const ELEMENTS: Record<ElementType, Element> = {
  float32: plain(1, 32, Float32Array),
  uint8: plain(2, 8, Uint8Array),
  int8: plain(3, 8, Int8Array),
  uint16: plain(4, 16, Uint16Array),
  int16: plain(5, 16, Int16Array),
  int32: plain(6, 32, Int32Array),
  int64: plain(7, 64, BigInt64Array),
  string: { code: 8, bits: 8 },
  bool: plain(9, 8, Uint8Array),
  float16: Halves ? plain(10, 16, Halves) : raw(10, 16),
  float64: plain(11, 64, Float64Array),
  uint32: plain(12, 32, Uint32Array),
  uint64: plain(13, 64, BigUint64Array),
  bfloat16: raw(16, 16),
  float8e4m3fn: raw(17, 8),
  float8e4m3fnuz: raw(18, 8),
  float8e5m2: raw(19, 8),
  float8e5m2fnuz: raw(20, 8),
  uint4: raw(21, 4),
  int4: raw(22, 4),
  float4e2m1: raw(23, 4),
  float8e8m0: raw(24, 8),
  uint2: raw(25, 2),
  int2: raw(26, 2),
  float6e2m3: raw(27, 6),
  float6e3m2: raw(28, 6),
};

export function findType(test: (element: Element) => boolean): ElementType | undefined {
  return (Object.keys(ELEMENTS) as ElementType[]).find((type) => test(ELEMENTS[type]));
}

export function typeOfCode(code: number): ElementType {
  return findType((element) => element.code === code)!;
}

/** By name, since an array from a frame or a test runner's sandbox has that one's classes. */
export function classOf(data: unknown): string {
  return Object.prototype.toString.call(data).slice("[object ".length, -1);
}
