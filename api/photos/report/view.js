// The report's 3D view. It draws on a plain canvas, and so needs no GPU. `view.py` has the data.

const NEAREST = 0.01;
const PICK_PX = 18;
const CAMERA_EDGES = [[0, 1], [0, 2], [0, 3], [0, 4], [1, 2], [2, 3], [3, 4], [4, 1]];
// Right, down and away.
const KEYS = {
  ArrowLeft: [-0.03, 0, 0], ArrowRight: [0.03, 0, 0], ArrowUp: [0, -0.03, 0],
  ArrowDown: [0, 0.03, 0], "+": [0, 0, -0.1], "=": [0, 0, -0.1], "-": [0, 0, 0.1],
};

class Viewer {
  constructor(canvas) {
    this.canvas = canvas;
    this.context = canvas.getContext("2d");
    this.pointers = new Map();
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.pointers.set(event.pointerId, event);
      this.dragged = 0;
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => this.pointers.delete(event.pointerId);
    canvas.onpointermove = (event) =>
      this.pointers.has(event.pointerId) ? this.drag(event) : this.hover(event);
    canvas.onpointerleave = () => this.pick(-1);
    canvas.onclick = () => {
      if (this.picked >= 0 && this.dragged < 4) location.hash = `shot-${this.shots[this.picked]}`;
    };
    canvas.ondblclick = () => this.reset();
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onkeydown = (event) => {
      if (!(event.key in KEYS) || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      this.move(...KEYS[event.key], event.shiftKey);
    };
    // Until it is clicked, the wheel is the page's. A pinch on a touchpad comes with Ctrl.
    canvas.onwheel = (event) => {
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      event.preventDefault();
      this.move(0, 0, Math.max(-0.2, Math.min(0.2, event.deltaY / 400)), false);
    };
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  show(view) {
    const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
    this.points = new Float32Array(bytes(view.points).buffer);
    this.cameras = new Float32Array(bytes(view.cameras).buffer);
    this.colours = bytes(view.colours);
    [this.shots, this.home, this.picked] = [view.shots, view.eye, -1];
    this.reset();
  }

  reset() {
    this.eye = structuredClone(this.home);
    this.draw();
  }

  // Right, down and forward, as the eye has them.
  axes() {
    const [cosYaw, sinYaw] = [Math.cos(this.eye.yaw), Math.sin(this.eye.yaw)];
    const [cosPitch, sinPitch] = [Math.cos(this.eye.pitch), Math.sin(this.eye.pitch)];
    return [
      [cosYaw, 0, -sinYaw],
      [-sinPitch * sinYaw, cosPitch, -sinPitch * cosYaw],
      [cosPitch * sinYaw, sinPitch, cosPitch * cosYaw],
    ];
  }

  projector() {
    const [right, down, forward] = this.axes();
    const { target, distance } = this.eye;
    const { width, height } = this.canvas;
    const focal = this.eye.focal * height;
    return (array, at) => {
      const x = array[at] - target[0], y = array[at + 1] - target[1], z = array[at + 2] - target[2];
      const depth = forward[0] * x + forward[1] * y + forward[2] * z + distance;
      return {
        x: width / 2 + focal * (right[0] * x + right[2] * z) / depth,
        y: height / 2 + focal * (down[0] * x + down[1] * y + down[2] * z) / depth,
        depth,
      };
    };
  }

  move(right, down, away, sliding) {
    const { eye } = this;
    if (sliding) {
      const axes = this.axes();
      const span = eye.distance / eye.focal;
      eye.target = eye.target.map((at, i) => at - span * (right * axes[0][i] + down * axes[1][i]));
    } else {
      eye.yaw += 4 * right;
      eye.pitch = Math.max(-Math.PI / 2, Math.min(Math.PI / 2, eye.pitch + 4 * down));
    }
    eye.distance *= Math.exp(away);
    this.drawSoon();
  }

  drag(event) {
    const last = this.pointers.get(event.pointerId);
    const other = [...this.pointers.values()].find((each) => each !== last);
    const apart = (finger) => Math.hypot(finger.x - other.x, finger.y - other.y) + 1;
    const [right, down] = [event.x - last.x, event.y - last.y];
    const side = this.canvas.clientHeight * this.pointers.size;
    this.pointers.set(event.pointerId, event);
    this.dragged += Math.hypot(right, down);
    if (this.dragged >= 4) this.pick(-1);
    const away = other ? Math.log(apart(last) / apart(event)) : 0;
    this.move(right / side, down / side, away, other || event.shiftKey || event.buttons > 1);
  }

  hover(event) {
    const project = this.projector();
    const scale = this.canvas.width / this.canvas.clientWidth;
    const gaps = this.shots.map((_, camera) => {
      const { x, y, depth } = project(this.cameras, 15 * camera);
      const gap = Math.hypot(x / scale - event.offsetX, y / scale - event.offsetY);
      return depth > NEAREST ? gap : Infinity;
    });
    const least = gaps.reduce((one, other) => Math.min(one, other));
    this.pick(least < PICK_PX ? gaps.indexOf(least) : -1, event);
  }

  pick(camera, event) {
    preview(camera < 0 ? null : `shot-${this.shots[camera]}`, event);
    this.canvas.style.cursor = camera < 0 ? "" : "pointer";
    if (camera !== this.picked) this.drawSoon();
    this.picked = camera;
  }

  drawSoon() {
    this.requested ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    this.requested = 0;
    const { canvas } = this;
    const scale = Math.min(devicePixelRatio, 2);
    const width = Math.max(1, Math.round(canvas.clientWidth * scale));
    if (this.image?.width !== width) {
      [canvas.width, canvas.height] = [width, Math.ceil(width * 3 / 5)];
      this.image = this.context.createImageData(canvas.width, canvas.height);
      this.depths = new Float32Array(canvas.width * canvas.height);
    }
    const project = this.projector();
    this.drawPoints(project);
    this.drawCameras(project, this.shots.keys(), "#ff9f43", scale);
    if (this.picked >= 0) this.drawCameras(project, [this.picked], "#fff", 2 * scale);
  }

  drawPoints(project) {
    const { points, colours, depths, image } = this;
    const { width, height } = image;
    const pixels = new Uint32Array(image.data.buffer).fill(0);
    depths.fill(Infinity);
    // Few points are drawn larger, and so are near ones.
    const usual = width * Math.min(0.003, 0.5 / Math.sqrt(points.length));
    for (let at = 0; at < points.length; at += 3) {
      const { x, y, depth } = project(points, at);
      const dot = Math.max(1, Math.round(usual * Math.min(1.5, this.home.distance / depth)));
      if (!(depth > NEAREST && x >= 0 && y >= 0 && x < width - dot && y < height - dot)) continue;
      const colour = 255 << 24 | colours[at + 2] << 16 | colours[at + 1] << 8 | colours[at];
      for (let row = 0; row < dot; row++) {
        const first = Math.floor(y + row) * width + Math.floor(x);
        for (let pixel = first; pixel < first + dot; pixel++) {
          if (depth >= depths[pixel]) continue;
          depths[pixel] = depth;
          pixels[pixel] = colour;
        }
      }
    }
    this.context.putImageData(image, 0, 0);
  }

  drawCameras(project, cameras, colour, lineWidth) {
    const { context } = this;
    [context.strokeStyle, context.lineWidth, context.lineCap] = [colour, lineWidth, "round"];
    for (const camera of cameras) {
      const corners = [0, 3, 6, 9, 12].map((offset) => project(this.cameras, 15 * camera + offset));
      if (corners.some((corner) => corner.depth <= NEAREST)) continue;
      context.beginPath();
      for (const [from, to] of CAMERA_EDGES) {
        context.moveTo(corners[from].x, corners[from].y);
        context.lineTo(corners[to].x, corners[to].y);
      }
      context.stroke();
    }
  }
}

function showViews(figure, views) {
  figure.hidden = false;
  const viewer = new Viewer(figure.querySelector("canvas"));
  const choice = figure.querySelector("select");
  choice.append(...views.map((view, n) => new Option(`sparse/${n}: ${view.shots.length} photos`)));
  choice.hidden = views.length < 2;
  choice.onchange = () => viewer.show(views[choice.selectedIndex]);
  choice.onchange();
  return viewer;
}

const views = JSON.parse(document.getElementById("views").textContent);
const viewer = views.length ? showViews(document.getElementById("view"), views) : null;
