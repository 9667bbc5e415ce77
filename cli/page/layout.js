// Places a graph in rows, from top to bottom. It knows nothing of the page.
"use strict";

const BOX = { width: 216, height: 40, gapX: 20, gapY: 28, lane: 10, margin: 48 };
// An edge over more rows than this gets no lane, which keeps the work linear in the graph's size.
const LONGEST_EDGE = 16;

// `nodes` are in running order, each with `before` and `after`.
function assignRows(nodes) {
  for (const node of nodes)
    node.row = node.before.reduce((row, other) => Math.max(row, other.row + 1), 0);
  // A side branch sinks to just above where it is first needed.
  for (const node of [...nodes].reverse())
    if (node.after.length >= Math.max(node.before.length, 1))
      node.row = node.after.reduce((row, other) => Math.min(row, other.row - 1), Infinity);
}

// Gives each node and each passing edge a slot in its row. A node's edges share one lane.
function makeSlots(nodes) {
  const rows = [];
  const add = (row, width) => {
    const slot = { width, x: 0, above: [], below: [] };
    (rows[row] ??= []).push(slot);
    return slot;
  };
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  for (const node of nodes) node.slot = add(node.row, BOX.width);
  for (const node of nodes) {
    node.lane = [node.slot];
    for (const reader of node.after) {
      const length = reader.row - node.row;
      if (length > LONGEST_EDGE) continue;
      while (node.lane.length < length) {
        node.lane.push(add(node.row + node.lane.length, BOX.lane));
        join(node.lane.at(-2), node.lane.at(-1));
      }
      join(node.lane[length - 1], reader.slot);
    }
  }
  return rows.filter(Boolean);
}

// Puts a row's slots as near to their wishes as fits, by pooling those that would overlap.
function settle(row) {
  const pools = [];
  let offset = 0;
  for (const slot of row) {
    slot.offset = offset + slot.width / 2;
    offset += slot.width + BOX.gapX;
    const weight = slot.width === BOX.width ? 1 : 0.4;
    const pool = { sum: weight * (slot.wish - slot.offset), weight, count: 1 };
    while (pools.length && pools.at(-1).sum / pools.at(-1).weight > pool.sum / pool.weight) {
      const left = pools.pop();
      for (const key in pool) pool[key] += left[key];
    }
    pools.push(pool);
  }
  let at = 0;
  for (const { sum, weight, count } of pools)
    for (const slot of row.slice(at, (at += count))) slot.x = sum / weight + slot.offset;
}

const meanX = (slots, fallback) =>
  slots.length ? slots.reduce((sum, slot) => sum + slot.x, 0) / slots.length : fallback;

// Sorts each row by where its neighbours are, so that few edges cross, and packs it in the middle.
function sortRows(rows, side) {
  for (const row of rows) {
    for (const slot of row) Object.assign(slot, { key: meanX(slot[side], slot.x), wish: 0 });
    settle(row.sort((a, b) => a.key - b.key));
  }
}

// The slight pull towards the middle keeps a long model from drifting sideways.
function straighten(rows) {
  for (const row of rows) {
    for (const slot of row) slot.wish = 0.97 * meanX([...slot.above, ...slot.below], 0);
    settle(row);
  }
}

// Sets each node's `x`, its centre, and `y`, its top. Gives the size of the whole.
function layOut(nodes) {
  assignRows(nodes);
  const rows = makeSlots(nodes), upwards = [...rows].reverse();
  for (let round = 0; round < 3; round++) {
    sortRows(upwards, "below");
    sortRows(rows, "above");
  }
  for (let round = 0; round < 12; round++) straighten(round % 2 ? rows : upwards);
  const left = rows.reduce((x, row) => Math.min(x, row[0].x - row[0].width / 2), 0) - BOX.margin;
  let width = 0, y = BOX.margin;
  for (const row of rows) {
    for (const slot of row) Object.assign(slot, { x: Math.round(slot.x - left), y });
    width = Math.max(width, row.at(-1).x + row.at(-1).width / 2);
    y += BOX.height + BOX.gapY;
  }
  for (const node of nodes) Object.assign(node, { x: node.slot.x, y: node.slot.y });
  return { width: width + BOX.margin, height: y + BOX.margin };
}

function curve(fromX, fromY, toX, toY) {
  const middle = (fromY + toY) / 2;
  return `C${fromX} ${middle} ${toX} ${middle} ${toX} ${toY}`;
}

// An SVG path. An edge without a lane is a hook at each end, unless it is wanted `whole`.
function edgePath(from, to, whole) {
  let x = from.x, y = from.y + BOX.height;
  const length = to.row - from.row, side = BOX.width / 2 - 24;
  if (length > LONGEST_EDGE && !whole)
    return `M${x + side} ${y}v9h14m3 0h2m3 0h2M${to.x + side} ${to.y}v-9h14m3 0h2m3 0h2`;
  if (length > LONGEST_EDGE)
    return `M${x + side} ${y}v9h32V${to.y - BOX.gapY}L${to.x + side + 32} ${to.y - 9}h-32v9`;
  let path = `M${x} ${y}`;
  for (const slot of from.lane.slice(1, length)) {
    path += `${curve(x, y, slot.x, slot.y)}v${BOX.height}`;
    [x, y] = [slot.x, slot.y + BOX.height];
  }
  return path + curve(x, y, to.x + Math.max(-side, Math.min(side, (x - to.x) / 4)), to.y);
}
