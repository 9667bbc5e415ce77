// Made-up inputs for a model.
import { Tensor, type InferenceSession } from "linnet-runtime";

type Ports = readonly InferenceSession.ValueMetadata[];

function axisName(input: string, axis: number, size: number | string): string {
  return typeof size === "string" ? size : `${input}[${axis}]`;
}

/** A batch of 1, images of 224 and other axes of 32. */
export function guessSizes(inputs: Ports): Map<string, number> {
  const sizes = new Map<string, number>();
  for (const port of inputs)
    (port.isTensor ? port.shape : []).forEach((size, axis, { length: rank }) => {
      const name = axisName(port.name, axis, size);
      const guess = axis === 0 ? 1 : rank !== 4 ? 32 : axis === 1 ? 3 : 224;
      if ((typeof size === "string" || size < 0) && !sizes.has(name)) sizes.set(name, guess);
    });
  return sizes;
}

/** Integers are ones, which suits tokens and masks alike. */
function sample(type: Tensor.Type, dims: number[]): Tensor {
  const length = dims.reduce((a, b) => a * b, 1);
  if (type === "string") return new Tensor(type, Array<string>(length).fill("text"), dims);
  if (type === "float16" || type === "bfloat16")
    return new Tensor(type, new Uint16Array(length), dims);
  return new Tensor(
    type,
    Array.from({ length }, type.startsWith("float") ? Math.random : () => 1),
    dims,
  );
}

export function makeFeeds(inputs: Ports, sizes: Map<string, number>): InferenceSession.FeedsType {
  const entries = inputs.map((port) => {
    if (!port.isTensor) throw new Error(`its input '${port.name}' is not a tensor`);
    const dims = port.shape.map(
      (size, axis) => sizes.get(axisName(port.name, axis, size)) ?? Number(size),
    );
    return [port.name, sample(port.type, dims)];
  });
  return Object.fromEntries(entries);
}
