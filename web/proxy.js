// Reprojects the small copy of the scene that the node sends (wiw_core/scene/proxy.py).

import { between, toWorld } from "./path.js";

const UNKNOWN = 65535;
const HOLE = [[200, 30, 170], [150, 20, 130]];

export class Proxy {
  constructor(shot, buffer) {
    this.shot = shot;
    [this.width, this.height] = shot.size;
    const count = this.width * this.height * shot.proxies.poses.length;
    this.levels = new Uint16Array(buffer, 0, count);
    this.colours = new Uint8Array(buffer, 2 * count, 3 * count);
  }

  /** For each pixel of a picture `step` times smaller, the proxy pixel that it shows, or -1. */
  project(camera, frame, step = 1) {
    const { shot, levels } = this;
    const proxy = shot.nearest[frame];
    const [width, height] = [Math.floor(this.width / step), Math.floor(this.height / step)];
    const [sfx, sfy, scx, scy] = shot.proxies.lenses[proxy];
    const [fx, fy, cx, cy] = camera.lens.map((each) => each / step);
    const m = between(camera.pose, shot.proxies.poses[proxy]);
    const shown = new Int32Array(width * height).fill(-1);
    const front = new Float32Array(width * height).fill(-1);
    for (let row = step >> 1; row < this.height; row += step) {
      const y = (row + 0.5 - scy) / sfy;
      for (let col = step >> 1; col < this.width; col += step) {
        const pixel = (proxy * this.height + row) * this.width + col;
        const x = (col + 0.5 - scx) / sfx;
        const near = levels[pixel] / shot.levels / shot.unit;
        const z = m[8] * x + m[9] * y + m[10] + m[11] * near;
        if (levels[pixel] === UNKNOWN || z < 0.02) continue;
        const u = (fx * (m[0] * x + m[1] * y + m[2] + m[3] * near)) / z + cx - 0.5;
        const v = (fy * (m[4] * x + m[5] * y + m[6] + m[7] * near)) / z + cy - 0.5;
        const reach = Math.min(8, (0.8 * fx * step) / sfx / z);
        for (let b = Math.max(0, Math.ceil(v - reach)); b <= Math.min(height - 1, v + reach); b++) {
          for (let a = Math.max(0, Math.ceil(u - reach)); a <= Math.min(width - 1, u + reach); a++) {
            if (near / z > front[b * width + a]) {
              front[b * width + a] = near / z;
              shown[b * width + a] = pixel;
            }
          }
        }
      }
    }
    return shown;
  }

  /** The share of the frame that its own source frame covers. */
  coverage(camera, frame) {
    const shown = this.project(camera, frame, 4);
    return shown.reduce((sum, pixel) => sum + (pixel >= 0), 0) / shown.length;
  }

  picture(shown) {
    const image = new ImageData(this.width, this.height);
    image.data.fill(255);
    shown.forEach((pixel, n) => {
      const hole = HOLE[(((n % this.width) + Math.floor(n / this.width)) >> 2) & 1];
      for (let c = 0; c < 3; c++) image.data[4 * n + c] = pixel < 0 ? hole[c] : this.colours[3 * pixel + c];
    });
    return image;
  }

  /** Where a proxy pixel is in the world, or null for a hole or the sky. */
  point(pixel) {
    const level = this.levels[pixel];
    if (!level || level === UNKNOWN) return null;
    const proxy = Math.floor(pixel / (this.width * this.height));
    const [fx, fy, cx, cy] = this.shot.proxies.lenses[proxy];
    const z = (this.shot.unit * this.shot.levels) / level;
    const [col, row] = [pixel % this.width, Math.floor(pixel / this.width) % this.height];
    return toWorld(this.shot.proxies.poses[proxy], [((col + 0.5 - cx) / fx) * z, ((row + 0.5 - cy) / fy) * z, z]);
  }
}
