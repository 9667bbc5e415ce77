// Images as tensors of [1, channel, row, column], and back.
import { classOf } from "./elements.js";
import { download } from "./files.js";

export type ImageSource = ImageData | HTMLImageElement | ImageBitmap | string;

export interface ImageOptions {
  resizedWidth?: number;
  resizedHeight?: number;
  /** The tensor's channels, for `fromImage`. */
  tensorFormat?: "RGB" | "RGBA" | "BGR" | "RBG";
  /** The same, for the other way. */
  format?: "RGB" | "RGBA" | "BGR" | "RBG";
  tensorLayout?: "NCHW" | "NHWC";
  /** An element is (pixel + bias) / mean, by red, green, blue and alpha. By default 0 and 255. */
  norm?: { mean?: number | readonly number[]; bias?: number | readonly number[] };
}

export async function pixelsOf(image: ImageSource, options: ImageOptions): Promise<ImageData> {
  const isResized = options.resizedWidth || options.resizedHeight;
  if (typeof image === "string")
    image = await createImageBitmap(await (await download(image)).blob());
  if (classOf(image) === "ImageData" && !isResized) return image as ImageData;
  const { resizedWidth: width = image.width, resizedHeight: height = image.height } = options;
  const context = new OffscreenCanvas(width, height).getContext("2d")!;
  context.drawImage(await createImageBitmap(image), 0, 0, width, height);
  return context.getImageData(0, 0, width, height);
}

/** Calls `visit` with each element's place in the tensor and among the pixels' bytes. */
function forEachElement(
  format: string,
  area: number,
  { norm, tensorLayout }: ImageOptions,
  visit: (element: number, byte: number, mean: number, bias: number) => void,
): void {
  [...format].forEach((letter, channel) => {
    const colour = "RGBA".indexOf(letter);
    const own = (x?: number | readonly number[]) => (typeof x === "number" ? x : x?.[colour]);
    const [mean, bias] = [own(norm?.mean) ?? 255, own(norm?.bias) ?? 0];
    for (let i = 0; i < area; i++)
      visit(
        tensorLayout === "NHWC" ? i * format.length + channel : channel * area + i,
        4 * i + colour,
        mean,
        bias,
      );
  });
}

export function fromPixels(
  { data, width, height }: ImageData,
  options: ImageOptions,
): [Float32Array, number[]] {
  const format = options.tensorFormat ?? "RGB";
  const elements = new Float32Array(format.length * width * height);
  forEachElement(format, width * height, options, (element, byte, mean, bias) => {
    elements[element] = (data[byte] + bias) / mean;
  });
  const isLast = options.tensorLayout === "NHWC";
  return [elements, isLast ? [1, height, width, format.length] : [1, format.length, height, width]];
}

export function toPixels(
  elements: Float32Array,
  dims: readonly number[],
  options: ImageOptions,
): ImageData {
  const [, channels, height, width] =
    options.tensorLayout === "NHWC" ? [0, 3, 1, 2].map((i) => dims[i]) : dims;
  const format = options.format ?? (channels === 4 ? "RGBA" : "RGB");
  if (dims.length !== 4 || channels !== format.length)
    throw new TypeError(`a tensor of dims [${dims}] is not an ${format} image`);
  const image = new ImageData(width, height);
  image.data.fill(255);
  forEachElement(format, width * height, options, (element, byte, mean, bias) => {
    image.data[byte] = elements[element] * mean - bias;
  });
  return image;
}
