// The keys and the cameras that they give. wiw_core/camera/keyframes.py computes the same, and a test holds the two
// together. A pose is the top three rows of camera-to-world, with OpenCV axes; a lens is [fx, fy, cx, cy].

export const CHANNELS = { orbit: 0, rise: 0, truck: 0, crane: 0, dolly: 0, pan: 0, tilt: 0, roll: 0, zoom: 1 };
export const EASINGS = ["smooth", "stop", "linear"];

export function parsePath(text) {
  const path = JSON.parse(text || '{"keys": []}');
  const numeric = (key) => ["frame", ...Object.keys(CHANNELS)].every((name) => Number.isFinite(key[name] ?? CHANNELS[name]));
  if ((path.version ?? 1) !== 1 || !path.keys.every(numeric)) throw new Error("it has another version or a bad key");
  return { version: 1, pivot: path.pivot ?? null, keys: [...path.keys].sort((a, b) => a.frame - b.frame) };
}

function curve(keys, frame, value) {
  if (frame <= keys[0].frame) return value(keys[0]);
  const next = keys.findIndex((key) => key.frame > frame);
  if (next < 0) return value(keys.at(-1));
  const secant = (n) => (keys[n - 1] && keys[n] ? (value(keys[n]) - value(keys[n - 1])) / (keys[n].frame - keys[n - 1].frame) : 0);
  const slope = (n) => {
    const [before, after] = [secant(n), secant(n + 1)];
    if (keys[n].easing === "linear") return secant(next);
    return keys[n].easing !== "stop" && before * after > 0 ? (2 * before * after) / (before + after) : 0;
  };
  const length = keys[next].frame - keys[next - 1].frame;
  const t = (frame - keys[next - 1].frame) / length;
  const eased = secant(next) * t * t * (3 - 2 * t) + slope(next - 1) * t * (1 - t) ** 2 - slope(next) * t * t * (1 - t);
  return value(keys[next - 1]) + length * eased;
}

export function valuesAt(path, frame) {
  const values = { ...CHANNELS };
  for (const name of path.keys.length ? Object.keys(CHANNELS) : []) {
    values[name] = name === "zoom"
      ? Math.exp(curve(path.keys, frame, (key) => Math.log(key.zoom ?? 1)))
      : curve(path.keys, frame, (key) => key[name] ?? 0);
  }
  return values;
}

export const column = (pose, n) => [pose[n], pose[4 + n], pose[8 + n]];
const add = (a, b, times = 1) => a.map((each, n) => each + times * b[n]);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const fromColumns = (columns) => [0, 1, 2].flatMap((row) => columns.map((each) => each[row]));

export const toWorld = (pose, point) => [0, 1, 2].reduce((sum, n) => add(sum, column(pose, n), point[n]), column(pose, 3));
export const toCamera = (pose, point) => [0, 1, 2].map((n) => dot(column(pose, n), add(point, column(pose, 3), -1)));

/** `second` as seen from `first`. */
export function between(first, second) {
  const turn = (vector) => [0, 1, 2].map((n) => dot(column(first, n), vector));
  return fromColumns([...[0, 1, 2].map((n) => turn(column(second, n))), toCamera(first, column(second, 3))]);
}

function turned(pose, axis, degrees, centre = column(pose, 3)) {
  const [cos, sin] = [Math.cos, Math.sin].map((f) => f((degrees * Math.PI) / 180));
  const turn = (v) => v.map((_, n) => {
    const [a, b] = [(n + 1) % 3, (n + 2) % 3];
    return v[n] * cos + (axis[a] * v[b] - axis[b] * v[a]) * sin + axis[n] * dot(axis, v) * (1 - cos);
  });
  return fromColumns([...[0, 1, 2].map((n) => turn(column(pose, n))), add(centre, turn(add(column(pose, 3), centre, -1)))]);
}

const shifted = (pose, axis, distance) => fromColumns([0, 1, 2].map((n) => column(pose, n)).concat([add(column(pose, 3), axis, distance)]));

export function pivotAt(shot, path, frame) {
  if (!path.pivot) return shot.pivots[frame];
  const { poses } = shot.source;
  const pose = poses[shot.locked ? Math.min(path.pivot.frame, poses.length - 1) : frame];
  return toWorld(pose, path.pivot.point.map((each) => each * shot.unit));
}

export function cameraAt(shot, path, frame) {
  const values = valuesAt(path, frame);
  const [pivot, down] = [pivotAt(shot, path, frame), shot.down[frame]];
  let pose = shot.base.poses[frame];
  pose = turned(pose, column(pose, 0), -values.rise, pivot);
  pose = turned(pose, down, -values.orbit, pivot);
  pose = shifted(pose, column(pose, 0), values.truck * shot.unit);
  pose = shifted(pose, down, -values.crane * shot.unit);
  pose = shifted(pose, column(pose, 2), values.dolly * shot.unit);
  pose = turned(pose, down, values.pan);
  pose = turned(pose, column(pose, 0), values.tilt);
  pose = turned(pose, column(pose, 2), values.roll);
  return { pose, lens: shot.base.lenses[frame].map((each, n) => (n < 2 ? each * values.zoom : each)) };
}
