// Draws a session's steps, darker where they take longer.
import type { InferenceSession } from "linnet-runtime";
import { duration } from "./dom.js";

interface Box {
  before: Box[];
  after: Box[];
  x: number;
  y: number;
}

// From cli/page/layout.js.
declare const BOX: { width: number; height: number };
declare function layOut(boxes: Box[]): { width: number; height: number };
declare function edgePath(from: Box, to: Box, whole: boolean): string;

const LONGEST_LABEL = 26;

function shape(
  tag: string,
  attributes: Record<string, string | number>,
  ...children: (Node | string)[]
) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

function connect({ nodes }: InferenceSession.Graph): Box[] {
  const makers = new Map<number, Box>();
  return nodes.map(({ inputs, outputs }) => {
    const before = [...new Set(inputs.flatMap((value) => makers.get(value) ?? []))];
    const box: Box = { before, after: [], x: 0, y: 0 };
    for (const maker of before) maker.after.push(box);
    for (const value of outputs) makers.set(value, box);
    return box;
  });
}

function label(text: string, y: number): SVGElement {
  return shape(
    "text",
    { y },
    text.length > LONGEST_LABEL ? `${text.slice(0, LONGEST_LABEL - 1)}…` : text,
  );
}

/** `times` are by node. One that is only a view, or has not run, has none. */
export function drawGraph(graph: InferenceSession.Graph, times: Map<number, number>): SVGElement {
  const boxes = connect(graph);
  const picture = shape("svg", layOut(boxes));
  const longest = [...times.values()].reduce((a, b) => Math.max(a, b), 1e-9);
  picture.append(
    shape("path", {
      d: boxes.flatMap((box) => box.after.map((to) => edgePath(box, to, false))).join(""),
    }),
  );
  graph.nodes.forEach(({ name, kernel, outputs }, i) => {
    const [result, time] = [graph.values[outputs[0]], times.get(i)];
    const dims = result?.isTensor
      ? result.shape.map((size) => (size === -1 ? "?" : size)).join("×")
      : "";
    const drawn = shape(
      "g",
      { transform: `translate(${boxes[i].x} ${boxes[i].y})` },
      shape("title", {}, `${name}\n${kernel}\n${dims}`),
      shape("rect", { x: -BOX.width / 2, width: BOX.width, height: BOX.height, rx: 6 }),
      label(kernel, 17),
      label([time === undefined ? "" : duration(time), dims].filter(Boolean).join(" · "), 32),
    );
    drawn.style.setProperty("--share", String((time ?? 0) / longest));
    picture.append(drawn);
  });
  return picture;
}
