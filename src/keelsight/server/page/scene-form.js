// The lists beside the picture: names, metres and rules.

import { $, element } from "./dom.js";

const LENS_FIELDS = {
  field_of_view_deg: "Field of view (°)",
  latitude: "Latitude (°)",
  longitude: "Longitude (°)",
  heading_deg: "Heading (° true)",
};

/** `edited` is called after a value is typed, `rebuilt` after a change that the lists must show. */
export function fillForm(draft, classes, edited, rebuilt) {
  function input(type, owner, key, ariaLabel, placeholder = "") {
    const given = owner[key] ?? "";
    const value = type === "number" && given !== "" ? Number(given) : given;
    const node = element("input", { type, step: "any", value, ariaLabel, placeholder });
    node.oninput = () => {
      owner[key] = node.value;
      edited();
    };
    return node;
  }

  function choice(labels, chosen, ariaLabel, choose) {
    const node = element("select", { ariaLabel }, ...labels.map((label) => new Option(label)));
    node.selectedIndex = chosen;
    node.onchange = () => {
      choose(node.selectedIndex);
      edited();
    };
    return node;
  }

  function classChoices(rule, key) {
    const buttons = classes.map((name) => {
      const button = element("button", { ariaPressed: rule[key].includes(name) }, name);
      button.onclick = () => {
        rule[key] = rule[key].includes(name) ? rule[key].filter((each) => each !== name) : [...rule[key], name];
        button.ariaPressed = rule[key].includes(name);
        edited();
      };
      return button;
    });
    return element("span", { className: "choices" }, ...buttons);
  }

  function remover(list, item) {
    function onclick() {
      list.splice(list.indexOf(item), 1);
      draft.rules = draft.rules.filter((rule) => rule.zone !== item);
      rebuilt();
    }
    return element("button", { className: "plain", onclick }, "Remove");
  }

  const row = (...children) => element("div", { className: "row" }, ...children);

  function zoneRow(zone) {
    const name = input("text", zone, "name", "Zone name");
    name.addEventListener("input", fillRules);
    return element("li", {}, row(name, remover(draft.zones, zone)));
  }

  function pointRow(point, place) {
    const metres = ["x", "y"].map((axis, key) =>
      element("label", {}, axis, input("number", point.metres, key, `Point ${place + 1} ${axis}`), "m"),
    );
    return element("li", {}, element("span", { className: "number" }, place + 1), ...metres, remover(draft.points, point));
  }

  function ruleRows(rule) {
    const names = draft.zones.map((zone) => zone.name);
    const condition = rule.zone
      ? [row("enters", choice(names, draft.zones.indexOf(rule.zone), "Zone", (place) => (rule.zone = draft.zones[place])))]
      : [
          row("is within", input("number", rule, "within_m", "Distance"), "m of", classChoices(rule, "of")),
          row("moving at", input("number", rule, "moving_mps", "Speed", "0.5"), "m/s or more"),
        ];
    const title = row(input("text", rule, "name", "Rule name", "Name (optional)"), remover(draft.rules, rule));
    return element("li", {}, title, row("When", classChoices(rule, "class")), ...condition);
  }

  function fillRules() {
    $("rules").replaceChildren(...draft.rules.map(ruleRows));
  }

  const views = ["side", "overhead"];
  const view = choice(["the side", "above"], views.indexOf(draft.view), "View", (place) => (draft.view = views[place]));
  $("zones").replaceChildren(...draft.zones.map(zoneRow));
  $("points").replaceChildren(...draft.points.map(pointRow));
  fillRules();
  $("add-zone-rule").disabled = !draft.zones.length;
  $("lens").replaceChildren(
    element("label", {}, "Sees objects from", view),
    ...Object.entries(LENS_FIELDS).map(([key, label]) => element("label", {}, label, input("number", draft.camera, key, label))),
  );
}
