// A table that draws only the rows in sight, so that its length costs nothing.

const LIST_ROW_PIXELS = 24;
// Browsers cut taller elements short. A longer list scrolls by more than a pixel a pixel.
const LIST_MAX_PIXELS = 8e6;
// What names and code are given before any optional column is shown.
const LIST_NAME_EMS = 19;

/**
 * @typedef {object} ListColumn
 * @property {string} key Names its cells, as `data-column`.
 * @property {string} title
 * @property {string} width A track of a CSS grid.
 * @property {boolean} [numeric]
 * @property {boolean} [sortable]
 * @property {number} [worth] Makes it optional. Where room is short, the least worthy go first.
 */

/**
 * @typedef {object} ListRow
 * @property {(string | Node)[]} cells
 * @property {string} [style] Classes.
 * @property {Record<string, string | number | boolean>} [attributes]
 */

/**
 * @typedef {object} ListOptions
 * @property {string} name As `data-list`.
 * @property {string} label
 * @property {string} [role]
 * @property {ListColumn[]} columns
 * @property {(index: number) => ListRow} row
 * @property {(index: number) => void} [onChoose] The user moved the cursor.
 * @property {(index: number) => void} [onOpen] Enter, or a double click.
 * @property {(key: string, index: number) => boolean} [onKey] Returns whether it used the key.
 * @property {(key: string) => void} [onSort]
 */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} style Classes.
 * @param {...(string | Node)} children
 */
function styled(tag, style, ...children) {
  return el(tag, { class: style || false }, ...children);
}

class VirtualList {
  /** @param {ListOptions} options */
  constructor(options) {
    this.options = options;
    this.count = 0;
    this.cursor = -1;
    this.cursorPending = false;
    this.emptyText = "";
    this.drawnAt = "";
    this.contents = "";
    this.shownColumns = options.columns;
    this.head = styled("div", "list-head", ...options.columns.map((c) => this.heading(c)));
    this.head.setAttribute("role", "row");
    this.rows = styled("div", "list-rows");
    this.extent = styled("div", "list-extent", this.rows);
    this.element = styled("div", "list", this.head, this.extent);
    this.element.tabIndex = 0;
    this.element.dataset.list = options.name;
    this.element.setAttribute("role", options.role ?? "grid");
    this.element.setAttribute("aria-label", options.label);
    this.element.style.setProperty("--row-height", `${LIST_ROW_PIXELS}px`);
    this.element.addEventListener("scroll", () => this.drawIfMoved());
    this.element.addEventListener("keydown", (event) => this.press(event));
    this.rows.addEventListener("click", (event) => this.click(event));
    new ResizeObserver(() => this.drawIfMoved()).observe(this.element);
  }

  /** @param {ListColumn} column */
  heading({ key, title, numeric, sortable }) {
    const cell = styled("div", numeric ? "list-number" : "", title);
    cell.setAttribute("role", "columnheader");
    cell.dataset.column = key;
    if (sortable) {
      cell.replaceChildren(button(title, () => this.options.onSort?.(key), { class: "list-sort" }));
    }
    return cell;
  }

  /**
   * @param {string} key
   * @param {boolean} rising
   */
  markSorted(key, rising) {
    this.options.columns.forEach((column, index) => {
      const order = rising ? "ascending" : "descending";
      this.head.children[index].ariaSort = column.key === key ? order : null;
    });
  }

  /**
   * @param {number} count
   * @param {number} cursor -1 for none. Scrolls into sight if it moved.
   * @param {string} emptyText
   * @param {string} contents When this changes, the rows are others, and it starts from the top.
   */
  show(count, cursor, emptyText, contents = "") {
    if (contents !== this.contents) this.element.scrollTop = 0;
    this.cursorPending ||= cursor !== this.cursor || contents !== this.contents;
    this.contents = contents;
    this.count = count;
    this.cursor = cursor;
    this.emptyText = emptyText;
    this.extent.style.height = `${Math.min(count * LIST_ROW_PIXELS, LIST_MAX_PIXELS)}px`;
    this.element.setAttribute("aria-rowcount", String(count + 1));
    this.draw();
  }

  /** The height that rows can fill, and how far they move for a pixel of scrolling. */
  geometry() {
    const height = this.element.clientHeight - this.head.offsetHeight;
    const full = this.count * LIST_ROW_PIXELS;
    const pace = full > LIST_MAX_PIXELS ? (full - height) / (LIST_MAX_PIXELS - height) : 1;
    return { height, pace };
  }

  scrollToCursor() {
    const { height, pace } = this.geometry();
    const top = this.cursor * LIST_ROW_PIXELS;
    const above = this.element.scrollTop * pace - top;
    const below = LIST_ROW_PIXELS - height - above;
    if (Math.max(above, below) > 2 * LIST_ROW_PIXELS) {
      this.element.scrollTop = (top - height / 3) / pace;
    } else if (above > 0) {
      this.element.scrollTop = Math.floor(top / pace);
    } else if (below > 0) {
      this.element.scrollTop = Math.ceil((top + LIST_ROW_PIXELS - height) / pace);
    }
  }

  viewport() {
    return `${this.element.scrollTop} ${this.element.clientHeight} ${this.element.clientWidth}`;
  }

  // Drawing may itself scroll or resize the list, which is no reason to draw again.
  drawIfMoved() {
    if (this.viewport() !== this.drawnAt) {
      this.draw();
    }
  }

  fitColumns() {
    const { columns } = this.options;
    const em = parseFloat(getComputedStyle(this.element).fontSize);
    /** @param {ListColumn} column */
    const ems = ({ width }) => (/^[\d.]+em$/.test(width) ? parseFloat(width) : 0);
    const room = this.element.clientWidth / em - LIST_NAME_EMS;
    let spare = columns.reduce((left, column) => left - ems(column), room);
    const dropped = new Set();
    const byWorth = columns.filter((c) => c.worth).sort((a, b) => (a.worth ?? 0) - (b.worth ?? 0));
    for (const column of byWorth) {
      // Columns of equal worth belong together.
      if (spare >= 0 && column.worth !== [...dropped].at(-1)?.worth) break;
      dropped.add(column);
      spare += ems(column);
    }
    this.shownColumns = columns.filter((column) => !dropped.has(column));
    columns.forEach((c, i) => this.head.children[i].toggleAttribute("hidden", dropped.has(c)));
    this.element.style.setProperty("--columns", this.shownColumns.map((c) => c.width).join(" "));
  }

  draw() {
    this.fitColumns();
    if (this.cursorPending && this.element.clientHeight > 0) {
      this.cursorPending = false;
      if (this.cursor >= 0) {
        this.scrollToCursor();
      }
    }
    const { height, pace } = this.geometry();
    this.drawnAt = this.viewport();
    const scrolled = this.element.scrollTop;
    const top = Math.max(0, scrolled * pace);
    const first = Math.floor(top / LIST_ROW_PIXELS);
    const end = Math.min(this.count, Math.ceil((top + height) / LIST_ROW_PIXELS) + 4);
    const rows = [];
    for (let index = first; index < end; index++) {
      rows.push(this.drawRow(index));
    }
    if (this.count === 0) {
      rows.push(styled("p", "list-empty", this.emptyText));
    }
    this.rows.style.top = `${scrolled - (top % LIST_ROW_PIXELS)}px`;
    this.rows.replaceChildren(...rows);
    this.element.setAttribute("aria-activedescendant", this.rowId(this.cursor));
  }

  /** @param {number} index */
  rowId(index) {
    return `${this.options.name}-row-${index}`;
  }

  /** @param {number} index */
  drawRow(index) {
    const { cells, style = "", attributes = {} } = this.options.row(index);
    const row = styled("div", `list-row ${style}`);
    row.id = this.rowId(index);
    row.dataset.index = String(index);
    const aria = { role: "row", "aria-rowindex": index + 2 };
    for (const [name, value] of Object.entries({ ...aria, ...attributes })) {
      row.setAttribute(name, String(value));
    }
    row.ariaSelected = String(index === this.cursor);
    this.options.columns.forEach((column, place) => {
      const cell = styled("div", column.numeric ? "list-number" : "", cells[place]);
      cell.setAttribute("role", "gridcell");
      cell.dataset.column = column.key;
      cell.hidden = !this.shownColumns.includes(column);
      row.append(cell);
    });
    return row;
  }

  /** @param {number} index */
  choose(index) {
    this.cursor = index;
    this.cursorPending = true;
    this.draw();
    this.options.onChoose?.(index);
  }

  /** @param {MouseEvent} event */
  click(event) {
    const target = /** @type {HTMLElement} */ (event.target);
    const row = target.closest(".list-row");
    // Drawing again would drop the text that the user has just marked for copying.
    if (!(row instanceof HTMLElement) || (event.detail === 1 && String(getSelection()))) {
      return;
    }
    const index = Number(row.dataset.index);
    this.choose(index);
    // The first click replaced the row, so no dblclick event would come.
    if (event.detail === 2 || target.closest(".list-opener")) {
      this.options.onOpen?.(index);
    }
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const modified = event.ctrlKey || event.metaKey || event.altKey;
    if (modified || event.target !== this.element || this.count === 0) {
      return;
    }
    const page = Math.max(1, Math.floor(this.geometry().height / LIST_ROW_PIXELS) - 1);
    /** @type {Record<string, number | undefined>} */
    const steps = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
    };
    const step = steps[event.key];
    if (step !== undefined) {
      this.choose(clamp(this.cursor + step, 0, this.count - 1));
    } else if (event.key === "Enter" && this.cursor >= 0) {
      this.options.onOpen?.(this.cursor);
    } else if (!this.options.onKey?.(event.key, Math.max(0, this.cursor))) {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }
}
