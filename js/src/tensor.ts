import {
  classOf,
  ELEMENTS,
  findType,
  type Data,
  type DataTypeMap,
  type ElementType,
} from "./elements.js";
import { fromPixels, pixelsOf, toPixels, type ImageOptions, type ImageSource } from "./images.js";

type Items<T extends ElementType> = T extends "string"
  ? readonly string[]
  : readonly (number | bigint | boolean)[] | (T extends "uint8" ? Uint8ClampedArray : never);

export interface TypedTensor<T extends ElementType> {
  readonly type: T;
  readonly dims: readonly number[];
  readonly size: number;
  readonly data: DataTypeMap[T];
  readonly location: "cpu" | "none";
  getData(): Promise<DataTypeMap[T]>;
  /** The same data with other dims. */
  reshape(dims: readonly number[]): TypedTensor<T>;
  dispose(): void;
  toImageData(options?: ImageOptions): ImageData;
  toDataURL(options?: ImageOptions): string;
}

export interface Tensor extends TypedTensor<ElementType> {}

export declare namespace Tensor {
  type Type = ElementType;
  type DataType = Data;
  type DataTypeMap = import("./elements.js").DataTypeMap;
}

type Dims = readonly number[];
type TypeOf<D> = D extends readonly boolean[]
  ? "bool"
  : D extends Uint8Array | Uint8ClampedArray
    ? "uint8"
    : D extends Uint16Array
      ? "uint16"
      : D extends Int8Array
        ? "int8"
        : { [T in ElementType]: DataTypeMap[T] extends D ? T : never }[ElementType];

export interface TensorConstructor {
  new <T extends ElementType>(
    type: T,
    data: DataTypeMap[T] | Items<T>,
    dims?: Dims,
  ): TypedTensor<T>;
  new <D extends Data | Uint8ClampedArray | readonly boolean[]>(
    data: D,
    dims?: Dims,
  ): TypedTensor<TypeOf<D>>;
  fromImage(image: ImageSource, options?: ImageOptions): Promise<TypedTensor<"float32">>;
  readonly prototype: Tensor;
}

function inferType(data: unknown): ElementType {
  const name = classOf(data).replace("Clamped", "");
  const first = Array.isArray(data) ? typeof data[0] : undefined;
  const type =
    first === "string"
      ? "string"
      : first === "boolean"
        ? "bool"
        : findType((e) => e.array?.name === name);
  if (!type)
    throw new TypeError(`a tensor of this ${name} needs a type, as in new Tensor("float32", data)`);
  return type;
}

function toData(type: ElementType, data: unknown): Data {
  if (!Object.hasOwn(ELEMENTS, type)) throw new TypeError(`there is no tensor type '${type}'`);
  const { array, bits, isRaw } = ELEMENTS[type];
  const name = classOf(data);
  if (name === (array?.name ?? "Array") || (type === "int4" && name === "Int8Array"))
    return data as Data;
  if (array && !isRaw && Array.isArray(data))
    return array.from(data, bits === 64 && type !== "float64" ? BigInt : Number);
  if (
    `${type} ${name}` === "uint8 Uint8ClampedArray" ||
    `${type} ${name}` === "float16 Uint16Array"
  ) {
    const view = data as Uint16Array;
    return new array!(view.buffer, view.byteOffset, view.length);
  }
  throw new TypeError(
    `a ${type} tensor's data must be of class ${array?.name ?? "Array"}, not ${name}`,
  );
}

function sizeOf(dims: Dims): number {
  if (!Array.isArray(dims) || !dims.every(Number.isSafeInteger))
    throw new TypeError(`a tensor's dims must be an array of whole numbers, not [${dims}]`);
  if (dims.some((size) => size < 0))
    throw new RangeError(`the dims [${dims}] have a negative size`);
  return dims.reduce((product, size) => product * size, 1);
}

class HostTensor implements Tensor {
  readonly type: ElementType;
  readonly dims: Dims;
  readonly size: number;
  private cpuData?: Data;

  constructor(...given: unknown[]) {
    const [type, data, dims] =
      typeof given[0] === "string" ? given : [inferType(given[0]), ...given];
    this.type = type as ElementType;
    this.cpuData = toData(this.type, data);
    this.dims = (dims as Dims) ?? [this.cpuData.length];
    this.size = sizeOf(this.dims);
    const length = Math.ceil((this.size * Math.min(ELEMENTS[this.type].bits, 8)) / 8);
    if (length !== this.cpuData.length)
      throw new Error(
        `the dims [${this.dims}] need data of length ${length}, not ${this.cpuData.length}`,
      );
  }

  static async fromImage(image: ImageSource, options: ImageOptions = {}): Promise<Tensor> {
    // As ONNX Runtime does.
    const tensorFormat = classOf(image) === "HTMLImageElement" ? "RGBA" : "RGB";
    return new HostTensor(
      ...fromPixels(await pixelsOf(image, options), { tensorFormat, ...options }),
    );
  }

  get data(): Data {
    if (!this.cpuData) throw new Error("the tensor has been disposed");
    return this.cpuData;
  }

  get location(): "cpu" | "none" {
    return this.cpuData ? "cpu" : "none";
  }

  async getData(): Promise<Data> {
    return this.data;
  }

  reshape(dims: Dims): Tensor {
    return new HostTensor(this.type, this.data, dims);
  }

  dispose(): void {
    this.cpuData = undefined;
  }

  toImageData(options: ImageOptions = {}): ImageData {
    return toPixels(this.data as Float32Array, this.dims, options);
  }

  toDataURL(options?: ImageOptions): string {
    const pixels = this.toImageData(options);
    const canvas = document.createElement("canvas");
    [canvas.width, canvas.height] = [pixels.width, pixels.height];
    canvas.getContext("2d")!.putImageData(pixels, 0, 0);
    return canvas.toDataURL();
  }
}

export const Tensor = HostTensor as unknown as TensorConstructor;
