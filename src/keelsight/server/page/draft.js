// A scene while it is being drawn, and its way from and to a scene file.

const numbers = (texts) => texts.map(Number);
const several = (names) => [names || []].flat();
const quoted = JSON.stringify; // a JSON string is a YAML string
const listed = (values) => `[${values.join(", ")}]`;
const tidied = (name) => name.trim().replace(/\s+/g, " ");

/** `entries` are as the server reads them from a file: all text, with blanks as "". */
export function draftFrom(entries) {
  const zones = Object.entries(entries.zones || {}).map(([name, corners]) => ({
    name: tidied(name),
    corners: corners.map(numbers),
  }));
  return {
    picture: numbers(entries.picture),
    view: entries.view || "side",
    camera: entries.camera || {},
    zones,
    points: (entries.plane || []).map(({ pixel, metres }) => ({ pixel: numbers(pixel), metres })),
    rules: (entries.rules || []).map((rule) => ({
      ...rule,
      class: several(rule.class),
      of: several(rule.of),
      zone: rule.enters ? zones.find((zone) => zone.name === tidied(rule.enters)) : undefined,
    })),
  };
}

/** What is still to be filled in, in the page's own words. The server finds the rest. */
export function gapIn({ zones, points, rules }) {
  const point = points.findIndex(({ metres }) => metres.includes(""));
  if (point >= 0) return `Plane point ${point + 1} needs its place in metres.`;
  if (zones.some((zone) => !zone.name.trim())) return "Every zone needs a name.";
  if (rules.some((rule) => !rule.class.length || !(rule.zone || (rule.of.length && rule.within_m)))) {
    return "Every rule needs its classes, and a distance rule its distance.";
  }
  return null;
}

export function sceneText({ picture, view, camera, zones, points, rules }) {
  const section = (key, lines) => (lines.length ? [`${key}:`, ...lines.map((line) => `  ${line}`)] : []);
  const pairs = (fields) =>
    Object.entries(fields)
      .filter(([, value]) => value)
      .map(([key, value]) => `${key}: ${Array.isArray(value) ? listed(value) : value}`);
  const ruleLines = (rule) => {
    const names = (classes) => classes.map((name) => quoted(name));
    const condition = rule.zone
      ? { enters: quoted(rule.zone.name) }
      : { within_m: rule.within_m, of: names(rule.of), moving_mps: rule.moving_mps };
    // Unnamed, a rule is called after all of its classes, which is too long for an alarm.
    const name = rule.name || (rule.drawn && rule.class.length > 2 && `object in ${rule.zone.name}`);
    const lines = pairs({ name: name && quoted(name), class: names(rule.class), ...condition });
    return lines.map((line, place) => (place ? "  " : "- ") + line);
  };
  return [
    ...pairs({ format: 1, picture, view: view !== "side" && view }),
    ...section("plane", points.map(({ pixel, metres }) => `- {pixel: ${listed(pixel)}, metres: ${listed(metres)}}`)),
    ...section("camera", pairs(camera)),
    ...section("zones", zones.map(({ name, corners }) => `${quoted(name)}: ${listed(corners.map(listed))}`)),
    ...section("rules", rules.flatMap(ruleLines)),
    "",
  ].join("\n");
}
