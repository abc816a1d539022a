// The part of a map that a canvas shows, and the gestures that move it.

const MARGIN = 36;
const CLICK_PIXELS = 4;
const [LEAST_ZOOM, MOST_ZOOM] = [0.5, 2000];
const KEY_PIXELS = 60;
const PAN_KEYS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export class Viewport {
  // 1 fits the bounds, whose middle is `pan` away from the view's.
  zoom = 1;
  pan = [0, 0];

  // `onPoint` and `onClick` get a place on the canvas; `onPoint` gets null when the pointer leaves.
  constructor(canvas, { onChange, onPoint, onClick }) {
    Object.assign(this, { canvas, onChange });
    const pointers = new Map();
    const at = (event) => [event.offsetX, event.offsetY];
    let travelled = 0;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      travelled = pointers.size ? Infinity : 0;
      pointers.set(event.pointerId, at(event));
    };
    canvas.onpointermove = (event) => {
      const [now, then] = [at(event), pointers.get(event.pointerId)];
      if (!then) return onPoint(now);
      pointers.set(event.pointerId, now);
      travelled += distance(now, then);
      const other = [...pointers.values()].find((each) => each !== now);
      if (other) this.zoomBy(distance(now, other) / (distance(then, other) || 1), other);
      else if (travelled > CLICK_PIXELS) this.panBy(now[0] - then[0], now[1] - then[1]);
    };
    canvas.onpointerup = (event) => pointers.delete(event.pointerId) && travelled <= CLICK_PIXELS && onClick(at(event));
    canvas.onpointercancel = (event) => pointers.delete(event.pointerId);
    canvas.onpointerleave = () => onPoint(null);
    const onWheel = (event) => {
      // Until the map is chosen, the wheel scrolls the page past it.
      if (document.activeElement !== canvas && !event.ctrlKey) return;
      event.preventDefault();
      this.zoomBy(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), at(event));
    };
    canvas.addEventListener("wheel", onWheel, { passive: false });
    new ResizeObserver(onChange).observe(canvas);
  }

  // Returns whether the key is one of ours.
  press(key) {
    if (key in PAN_KEYS) this.panBy(...PAN_KEYS[key].map((sign) => sign * KEY_PIXELS));
    else if (["+", "=", "-"].includes(key)) this.zoomBy(key === "-" ? 1 / 1.5 : 1.5);
    else if (key === "0") this.fit();
    else return false;
    return true;
  }

  // Bounds only grow until `fit`, so that the picture holds still while nodes move.
  include({ x, y }, room) {
    const grown = (values, old = [Infinity, -Infinity]) => values.reduce(([low, high], value) => [Math.min(low, value - room), Math.max(high, value + room)], old);
    this.latest = [grown(x), grown(y)];
    if (!this.bounds || this.zoom === 1) this.bounds = [grown(x, this.bounds?.[0]), grown(y, this.bounds?.[1])];
  }

  reset() {
    this.latest = null;
    this.fit();
  }

  fit() {
    Object.assign(this, { zoom: 1, pan: [0, 0], bounds: this.latest });
    this.onChange();
  }

  get size() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  get scale() {
    const fitted = Math.min(...this.bounds.map(([low, high], axis) => Math.max(1, this.size[axis] - 2 * MARGIN) / (high - low)));
    return this.zoom * (Number.isFinite(fitted) ? fitted : 1);
  }

  get middle() {
    return this.bounds.map(([low, high], axis) => (low + high) / 2 + this.pan[axis]);
  }

  project({ x, y }) {
    const { scale, middle, size } = this;
    return [x, y].map((values, axis) => values.map((value) => (value - middle[axis]) * scale + size[axis] / 2));
  }

  panBy(...pixels) {
    const { scale } = this;
    this.pan = this.pan.map((value, axis) => value - pixels[axis] / scale);
    this.onChange();
  }

  zoomBy(factor, about = this.size.map((length) => length / 2)) {
    const offset = about.map((value, axis) => value - this.size[axis] / 2);
    this.panBy(-offset[0], -offset[1]);
    this.zoom = Math.min(MOST_ZOOM, Math.max(LEAST_ZOOM, this.zoom * factor));
    this.panBy(...offset);
  }

  // Brings a place into view, at no less than that scale.
  reveal(point, leastScale) {
    const mustZoom = leastScale > this.scale;
    if (mustZoom) this.zoomBy(leastScale / this.scale);
    const away = point.map((value, axis) => (this.middle[axis] - value) * this.scale);
    if (mustZoom || away.some((pixels, axis) => Math.abs(pixels) > this.size[axis] / 2 - MARGIN / 2)) this.panBy(...away);
  }
}

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
