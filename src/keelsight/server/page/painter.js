export const ALARM = "#ff3b45";
export const ZONE = "#ffffff";

const TAG_HEIGHT = 19;
const FONT = `600 13px ${getComputedStyle(document.body).fontFamily}`;

/** Draws on a picture in the pixels of `size`, with lines and text that keep their size on screen. */
export class Painter {
  constructor(canvas, picture, size) {
    canvas.style.setProperty("--shape", picture.width / picture.height);
    this.width = canvas.clientWidth || picture.width;
    this.height = (this.width * picture.height) / picture.width;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    this.size = size;
    this.taken = [];
    this.pen = canvas.getContext("2d");
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.drawImage(picture, 0, 0, this.width, this.height);
    Object.assign(this.pen, { font: FONT, textBaseline: "middle", lineJoin: "round" });
  }

  at([x, y]) {
    return [(x * this.width) / this.size[0], (y * this.height) / this.size[1]];
  }

  line(points, colour, { closed = false, fill = 0, width = 2, dash = [] } = {}) {
    const { pen } = this;
    pen.beginPath();
    for (const point of points) pen.lineTo(...this.at(point));
    if (closed) pen.closePath();
    Object.assign(pen, { fillStyle: colour, globalAlpha: fill }).fill();
    pen.setLineDash(dash);
    // A dark edge keeps the line visible on white water and on a bright deck.
    Object.assign(pen, { strokeStyle: "#000", globalAlpha: 0.45, lineWidth: width + 2 }).stroke();
    Object.assign(pen, { strokeStyle: colour, globalAlpha: 1, lineWidth: width }).stroke();
    pen.setLineDash([]);
  }

  /** It goes above the first point that has room, and is left out if none has. */
  tag(text, points, colour) {
    const { pen } = this;
    const width = Math.min(pen.measureText(text).width + 10, this.width);
    for (const [x, y] of points) {
      const left = Math.max(Math.min(x - 1, this.width - width), 0);
      const top = Math.max(Math.min(y, this.height) - TAG_HEIGHT, 0);
      const clashes = ([l, t, w]) => left < l + w && l < left + width && Math.abs(top - t) < TAG_HEIGHT;
      if (this.taken.some(clashes)) continue;
      this.taken.push([left, top, width]);
      Object.assign(pen, { fillStyle: colour }).fillRect(left, top, width, TAG_HEIGHT);
      Object.assign(pen, { fillStyle: colour === ALARM ? "#fff" : "#000", textAlign: "left" });
      return pen.fillText(text, left + 5, top + TAG_HEIGHT / 2 + 1);
    }
  }

  dot(point, colour, text = "") {
    const { pen } = this;
    pen.beginPath();
    pen.arc(...this.at(point), text ? 10 : 5, 0, 2 * Math.PI);
    Object.assign(pen, { fillStyle: colour }).fill();
    Object.assign(pen, { strokeStyle: "#000", lineWidth: 1.5 }).stroke();
    Object.assign(pen, { fillStyle: "#000", textAlign: "center" }).fillText(text, ...this.at(point));
  }

  zone(name, corners, colour = ZONE) {
    const alarmed = colour === ALARM;
    this.line(corners, colour, { closed: true, fill: alarmed ? 0.22 : 0.1, dash: alarmed ? [] : [8, 5] });
    this.tag(name, corners.map((corner) => this.at(corner)).sort((a, b) => b[1] - a[1] || a[0] - b[0]), colour);
  }

  detections(found, colourOf, captionOf) {
    for (const each of found.toReversed()) {
      const [x1, y1, x2, y2] = each.box;
      const width = colourOf(each) === ALARM ? 3 : 2;
      this.line([[x1, y1], [x2, y1], [x2, y2], [x1, y2]], colourOf(each), { closed: true, width });
    }
    for (const each of found) {
      const [[left, top], [, foot]] = [this.at(each.box.slice(0, 2)), this.at(each.box.slice(2))];
      this.tag(captionOf(each), [[left, top], [left, foot + TAG_HEIGHT]], colourOf(each));
    }
  }
}

export function measurements({ range_m: range, bearing_deg: bearing, speed_mps: speed }) {
  const side = bearing < 0 ? "left" : "right";
  return [
    range !== undefined && `${range.toFixed(range < 100 ? 1 : 0)} m`,
    bearing !== undefined && (Math.abs(bearing) < 0.5 ? "ahead" : `${Math.abs(bearing).toFixed(0)}° ${side}`),
    speed !== undefined && `${speed.toFixed(1)} m/s`,
  ].filter(Boolean);
}
