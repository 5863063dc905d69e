// Two boxes of categories. A click, or a drag, moves one to the other side.

import { setChildren, html } from "../page/dom.js";

/** `sides` has a 0 or 1 for each of the column's categories. `onChange` gets each side's codes. */
export function makeCategoryBoxes(column, sides, onChange) {
  const move = (index, side) => {
    sides[index] = side;
    if (column.ordered)
      sides.forEach((_, i) => (sides[i] = i === index ? side : Number(i > index)));
    draw();
    buttons[index].focus();
    onChange(groupCodesBySide(column, sides));
  };
  const buttons = column.categories.map(({ name, rows, figure }, index) =>
    html(
      "button",
      {
        type: "button",
        draggable: "true",
        title: `${rows} rows`,
        onclick: () => move(index, 1 - sides[index]),
        ondragstart: (event) => event.dataTransfer.setData("text/x-place", index),
      },
      html("span", {}, name),
      html("small", {}, figure),
    ),
  );
  const boxes = ["First branch", "Second branch"].map((name, side) =>
    html("div", {
      class: "box",
      role: "group",
      "aria-label": name,
      ondragover: (event) => event.preventDefault(),
      ondrop: (event) => {
        event.preventDefault();
        const index = event.dataTransfer.getData("text/x-place");
        if (index) move(Number(index), side);
      },
    }),
  );
  const onSide = (side) => buttons.filter((_, index) => sides[index] === side);
  const draw = () => boxes.forEach((box, side) => setChildren(box, onSide(side)));
  draw();
  const hint = sides.includes(1)
    ? "Click a category to move it across."
    : "To split in two instead, click the categories of one side.";
  return [
    html("p", { class: "note" }, `${hint} Each shows its ${column.figure}.`),
    html("div", { class: "boxes" }, boxes),
  ];
}

export function groupCodesBySide(column, sides) {
  const categoriesOnSide = (side) => column.categories.filter((_, index) => sides[index] === side);
  return [0, 1].map((side) => categoriesOnSide(side).flatMap(({ codes }) => codes));
}
