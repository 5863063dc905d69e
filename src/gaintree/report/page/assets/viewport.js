// Pan and zoom. The frame is an ordinary scrolling box, so touch and the wheel need nothing more.

import { clamp } from "./dom.js";

const MIN_ZOOM = 0.1;
const MAX_ZOOM = 2;
const MAX_FIT_ZOOM = 1.15;
const CLEARANCE = 16; // between the frame's edge and what is brought into view
const MIN_DRAG_DISTANCE = 4; // pixels; a shorter movement is a click
const MIN_VISIBLE_LENGTH = 120; // of the drawing, however far it is dragged

/** Boxes are {left, top, right, bottom} on the drawing, before any zoom. */
export class Viewport {
  constructor(frame) {
    this.frame = frame;
    this.zoom = 1;
    this.size = [1, 1];
    this.padding = [0, 0]; // blank space to the left of the drawing and above it
    frame.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => this.#onPress(event));
    frame.addEventListener("pointermove", (event) => this.#onDrag(event));
  }

  /** Where the drawing's top left corner is, measured from the frame's. */
  get origin() {
    return [this.padding[0] - this.frame.scrollLeft, this.padding[1] - this.frame.scrollTop];
  }

  get bounds() {
    return { left: 0, top: 0, right: this.size[0], bottom: this.size[1] };
  }

  /** How far down the drawing the middle of the frame is. */
  get middle() {
    return (this.frame.clientHeight / 2 - this.origin[1]) / this.zoom;
  }

  /** The point of the drawing that is in the middle of the frame. */
  get centre() {
    return { x: (this.frame.clientWidth / 2 - this.origin[0]) / this.zoom, y: this.middle };
  }

  resize(width, height) {
    const origin = this.origin;
    this.size = [width, height];
    this.#moveTo(...origin);
  }

  /** Where a point of the drawing is in the frame. */
  locate(x, y) {
    const [left, top] = this.origin;
    return [left + x * this.zoom, top + y * this.zoom];
  }

  /** Put the point (x, y) of the drawing at a position in the frame. */
  pin(x, y, [left, top]) {
    this.#moveTo(left - x * this.zoom, top - y * this.zoom);
  }

  /** Zoom, keeping the point (x, y) of the drawing still. */
  zoomTo(zoom, x, y) {
    const position = this.locate(x, y);
    this.zoom = clamp(zoom, MIN_ZOOM, MAX_ZOOM);
    this.pin(x, y, position);
  }

  zoomBy(factor, x, y) {
    this.hasManualZoom = true;
    this.zoomTo(this.zoom * factor, x, y);
  }

  /** The zoom at which a box fills the frame. */
  zoomToFill(box) {
    const across = (this.frame.clientWidth - CLEARANCE) / (box.right - box.left);
    const down = (this.frame.clientHeight - CLEARANCE) / (box.bottom - box.top);
    return Math.min(across, down, MAX_FIT_ZOOM);
  }

  /** Centre a box, at a zoom that fits it or else at `minZoom`. */
  fit(box, minZoom = MIN_ZOOM) {
    this.hasManualZoom = false;
    this.zoom = Math.max(this.zoomToFill(box), minZoom);
    const centre = [this.frame.clientWidth / 2, this.frame.clientHeight / 2];
    this.pin((box.left + box.right) / 2, (box.top + box.bottom) / 2, centre);
  }

  /** Pan just far enough to show a box or, if it is too large, its top left corner. */
  show(box) {
    const [start, end] = [this.locate(box.left, box.top), this.locate(box.right, box.bottom)];
    const frameSize = [this.frame.clientWidth, this.frame.clientHeight];
    const moved = [0, 1].map((axis) => {
      if (start[axis] >= 0 && end[axis] <= frameSize[axis]) return start[axis];
      const furthest = frameSize[axis] - CLEARANCE - (end[axis] - start[axis]);
      return Math.max(Math.min(start[axis], furthest), CLEARANCE);
    });
    this.pin(box.left, box.top, moved);
  }

  /** A box scrolls only as far as its contents reach, so the sheet gets the slack that it needs. */
  #moveTo(left, top) {
    this.padding = [Math.max(left, 0), Math.max(top, 0)];
    const scroll = [Math.max(-left, 0), Math.max(-top, 0)];
    const lengths = {
      width: this.size[0],
      height: this.size[1],
      left: this.padding[0],
      top: this.padding[1],
      "scroll-x": scroll[0],
      "scroll-y": scroll[1],
    };
    for (const [name, length] of Object.entries(lengths)) {
      this.frame.style.setProperty(`--${name}`, `${length}px`);
    }
    this.frame.style.setProperty("--zoom", this.zoom);
    this.frame.scrollTo(...scroll);
  }

  #onWheel(event) {
    if (!event.ctrlKey && !event.metaKey) return; // a pinch on a trackpad counts as Ctrl
    event.preventDefault();
    const [frame, [left, top]] = [this.frame.getBoundingClientRect(), this.origin];
    const x = (event.clientX - frame.left - left) / this.zoom;
    const y = (event.clientY - frame.top - top) / this.zoom;
    this.zoomBy(Math.exp(clamp(-event.deltaY / 100, -0.2, 0.2)), x, y);
  }

  #onPress(event) {
    const isOnScrollBar = event.target === this.frame;
    const canDrag = event.pointerType === "mouse" && !isOnScrollBar;
    this.press = canDrag && { x: event.clientX, y: event.clientY, origin: this.origin };
  }

  #onDrag(event) {
    if (event.buttons !== 1) this.press = null;
    if (!this.press) return;
    const moved = [event.clientX - this.press.x, event.clientY - this.press.y];
    const isDragging = this.frame.hasPointerCapture(event.pointerId);
    if (!isDragging && Math.hypot(...moved) < MIN_DRAG_DISTANCE) return;
    this.frame.setPointerCapture(event.pointerId); // the click that ends it then reaches no card
    const frameSize = [this.frame.clientWidth, this.frame.clientHeight];
    const reachable = (from, axis) => {
      const min = Math.min(MIN_VISIBLE_LENGTH - this.size[axis] * this.zoom, from);
      return clamp(from + moved[axis], min, Math.max(frameSize[axis] - MIN_VISIBLE_LENGTH, from));
    };
    this.#moveTo(...this.press.origin.map(reachable));
  }
}
