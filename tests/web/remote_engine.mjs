// tests/ports/remote_engine.c for the npm package's engine. Usage: remote_engine.mjs PACKAGE SIMD
import { readSync } from "node:fs";

const [folder, simd] = process.argv.slice(2);
const { Engine } = await import(`${folder}/engine.js`);
const { CODES } = await import(`${folder}/errors.js`);
const engine = await Engine.start({ mayRelax: simd === "relaxed" });
if ((await engine.info()).simd !== simd) throw new Error(`this Node lacks ${simd} SIMD`);

const STRING = 8;
const outputCounts = new Map();
const reply = [];

function takeExactly(size) {
  const bytes = Buffer.alloc(size);
  for (let at = 0, count; at < size; at += count)
    if (!(count = readSync(0, bytes, at, size - at))) process.exit(0);
  return bytes;
}

const take = () => Number(takeExactly(8).readBigUInt64LE());
const takeBytes = () => takeExactly(take());
const takeText = () => takeBytes().toString();
const takeMany = (each, length = take()) => Array.from({ length }, each);

function takeValue() {
  const type = take();
  if (!type) return null;
  if (type > 0xff) return { type, items: takeMany(takeValue) };
  const dims = Array.from(new BigInt64Array(takeBytes().buffer), Number);
  const count = dims.reduce((a, b) => a * b, 1);
  return { type, dims, data: type === STRING ? takeMany(takeText, count) : takeBytes() };
}

function give(...fields) {
  for (const field of fields) {
    const bytes = typeof field === "number" ? null : Buffer.from(field);
    reply.push(
      Buffer.from(BigUint64Array.of(BigInt(bytes?.length ?? field)).buffer),
      bytes ?? Buffer.alloc(0),
    );
  }
}

function giveValue({ type, items, dims, data }) {
  give(type, items?.length ?? BigInt64Array.from(dims, BigInt).buffer);
  if (items) items.forEach(giveValue);
  else for (const part of type === STRING ? data : [data]) give(part);
}

function giveError(error) {
  if (!CODES.includes(error.code) || error.code === "DEVICE_ERROR") throw error;
  give(CODES.indexOf(error.code) + 1, error.message);
}

async function load() {
  const [threads, plain, memoryLimit] = takeMany(take, 4);
  const settings = takeMany(() => takeMany(takeText, 2));
  const [, path, bytes] = [takeText(), takeText(), takeBytes()];
  const request = {
    model: path || bytes,
    externalData: [],
    fixedDims: [],
    settings,
    threads,
    plain,
    memoryLimit,
  };
  const { session, inputs, outputs, overridables } = await engine.load(request);
  outputCounts.set(session, outputs.length);
  give(0, session, "cpu (simd128)");
  for (const ports of [inputs, outputs, overridables])
    give(ports.length, ...ports.flatMap(({ name, type }) => [name, type]));
}

async function run(session) {
  const [isProfiled, timeLimit, inputs] = [take(), take() / 1e9, takeMany(takeValue)];
  const isWanted = Array(outputCounts.get(session)).fill(true);
  const { outputs, steps } = await engine
    .run({ session, inputs, isWanted, isProfiled, timeLimit })
    .catch((error) => {
      give("");
      throw error;
    });
  give(...steps.map(({ kernel }) => kernel), "", 0);
  outputs.forEach(giveValue);
}

for (;;) {
  await [load, () => run(take()), () => engine.release(take())][take()]().catch(giveError);
  await new Promise((done) => process.stdout.write(Buffer.concat(reply.splice(0)), done));
}
