// Paints the editor's three canvases.

import { cameraAt, column, pivotAt, toCamera, toWorld } from "./path.js";

const [ACCENT, COVERED, FAINT] = ["#ffc83d", "#3f9d63", "#8a8f98"];
export const TIMELINE_MARGIN = 0.02; // of its width, at each end

function line(context, colour, points, width = 2) {
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  context.stroke();
}

function diamond(context, colour, [x, y], size) {
  line(context, "#111", [[x - size, y], [x, y - size], [x + size, y], [x, y + size], [x - size, y]]);
  context.fillStyle = colour;
  context.fill();
}

/** Returns which proxy pixel each pixel shows. */
export function drawPicture(canvas, proxy, path, frame) {
  const camera = cameraAt(proxy.shot, path, frame);
  const shown = proxy.project(camera, frame);
  const context = canvas.getContext("2d");
  context.putImageData(proxy.picture(shown), 0, 0);
  const [x, y, z] = toCamera(camera.pose, pivotAt(proxy.shot, path, frame));
  const [fx, fy, cx, cy] = camera.lens;
  if (z > 0) diamond(context, ACCENT, [(fx * x) / z + cx, (fy * y) / z + cy], 3);
  return shown;
}

export function drawTopView(canvas, proxy, path, frame) {
  const { shot } = proxy;
  const above = (point) => toCamera(shot.source.poses[0], point).filter((_, axis) => axis !== 1);
  const stride = Math.ceil(shot.nearest.length / 100);
  const frames = shot.nearest.map((_, n) => n).filter((n) => n % stride === 0);
  const positionAt = (n) => above(column(cameraAt(shot, path, n).pose, 3));
  const [route, source] = [frames.map(positionAt), frames.map((n) => above(column(shot.source.poses[n], 3)))];
  const pivot = above(pivotAt(shot, path, frame));
  const reach = 1.2 * Math.max(shot.unit, ...route.concat(source).map(([x, z]) => Math.hypot(x - pivot[0], z - pivot[1])));
  const place = ([x, z]) => [x - pivot[0], pivot[1] - z].map((each) => ((each / reach + 1) * canvas.width) / 2);

  const context = canvas.getContext("2d");
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.fillStyle = "#666";
  const pixels = proxy.width * proxy.height;
  for (let n = 0; n < pixels; n += 29) {
    const point = proxy.point(shot.nearest[frame] * pixels + n);
    if (point) context.fillRect(...place(above(point)), 1.5, 1.5);
  }
  line(context, FAINT, source.map(place));
  line(context, ACCENT, route.map(place));
  const { pose, lens } = cameraAt(shot, path, frame);
  const edge = (side) => place(above(toWorld(pose, [(side * lens[2]) / lens[0], 0, 1].map((each) => each * reach * 0.3))));
  line(context, "#fff", [edge(-1), place(positionAt(frame)), edge(1)], 1.5);
  diamond(context, ACCENT, place(pivot), 5);
}

export function drawTimeline(canvas, frames, path, frame, coverage) {
  const { width, height } = canvas;
  const x = (n) => width * (TIMELINE_MARGIN + ((1 - 2 * TIMELINE_MARGIN) * n) / Math.max(1, frames - 1));
  const context = canvas.getContext("2d");
  context.fillStyle = "#5a1650";
  context.fillRect(0, 0, width, height);
  const top = coverage.map(([n, share]) => [x(n), height * (1 - share)]);
  line(context, COVERED, [[0, height], [0, top[0][1]], ...top, [width, top.at(-1)[1]], [width, height]]);
  context.fillStyle = "#24523a";
  context.fill();
  line(context, "#fff", [[x(frame), 0], [x(frame), height]]);
  for (const key of path.keys) diamond(context, key.frame === frame ? "#fff" : ACCENT, [x(key.frame), height * 0.72], 12);
}
