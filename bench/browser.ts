// The page's side of browser.py.
import * as linnet from "linnet-runtime";

type Feed = { name: string; type: linnet.Tensor.Type; dims: number[]; url: string };

const ARRAYS = { float32: Float32Array, int64: BigInt64Array } as Record<
  string,
  new (bytes: ArrayBuffer) => any
>;
const opened: [linnet.InferenceSession, linnet.InferenceSession.FeedsType][] = [];

async function toEntry({ name, type, dims, url }: Feed): Promise<[string, linnet.Tensor]> {
  return [
    name,
    new linnet.Tensor(type, new ARRAYS[type](await (await fetch(url)).arrayBuffer()), dims),
  ];
}

/** Gives the session's number and its threads. */
async function open(
  url: string,
  feeds: Feed[],
  options: linnet.InferenceSession.SessionOptions,
): Promise<number[]> {
  const session = await linnet.InferenceSession.create(url, options);
  return [
    opened.push([session, Object.fromEntries(await Promise.all(feeds.map(toEntry)))]) - 1,
    session.threads,
  ];
}

async function outputs(number: number): Promise<[readonly number[], number[]][]> {
  const [session, feeds] = opened[number];
  return Object.values(await session.run(feeds)).map(({ dims, data }) => [
    dims,
    [...(data as Float32Array)],
  ]);
}

/** Of each run. */
async function seconds(number: number, runs: number): Promise<number[]> {
  const [session, feeds] = opened[number];
  const times: number[] = [];
  while (times.length < runs) {
    const start = performance.now();
    await session.run(feeds);
    times.push((performance.now() - start) / 1e3);
  }
  return times;
}

Object.assign(globalThis, { linnet, driver: { open, outputs, seconds } });
