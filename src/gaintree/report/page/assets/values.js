// Reading a typed value as the training file wrote it: 1.234,5 €, 26%, 31/01/2023.
// Integers, days and ticks are BigInts, which JavaScript compares exactly with floats.

export const MISSING = null;
export const INVALID = undefined;

const INTEGER = /^[+-]?\d+$/;
const INFINITE = /^[+-]?inf(inity)?$/i;
const CURRENCY = /(?:US|CA|AU|NZ|HK|[RCAS])?\p{Sc}/u;
const AMBIGUOUS = /^[+-]?[1-9]\d{0,2}[.,]\d{3}$/; // a thousands separator, or a decimal mark
const NUMBER_PATTERNS = { ".": makeNumberPattern(".", ","), ",": makeNumberPattern(",", ".") };

const MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split(" ");
const DAY = /^(-?\d+|[a-z]+)[-/., ]+(\d+|[a-z]+)[-/., ]+(\d+)/;
const TIME =
  /^(?:(?:t|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?(?:([ap])m)?)? ?(z|utc|[+-]\d\d:\d\d)?$/;
const NANOSECONDS_PER_DAY = 86_400_000_000_000n;

/** What was typed, in the column's stored form. `isAmbiguous` if it could mean something else. */
export function parseValue(column, inputText) {
  const text = inputText.trim();
  if (text === "") return { value: MISSING };
  if (column.kind === "category") return { value: Number(text) }; // a menu holds the codes
  const isNumber = column.kind === "float" || column.kind === "integer";
  return isNumber
    ? parseNumber(column, text)
    : { value: parseDatetime(column, text.toLowerCase()) };
}

/** A number as a program writes it. */
export function parseExactNumber(text) {
  if (INFINITE.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  return INTEGER.test(text) ? BigInt(text) : Number(text);
}

/** A stored number in the column's notation and unit. */
export function formatNumber(column, value) {
  const style = column.symbol === "%" ? "percent" : "decimal";
  const size = Math.abs(Number(value));
  const notation = size >= 1e15 || (size > 0 && size < 1e-6) ? "scientific" : "standard";
  const locale = column.notation === "," ? "de" : "en";
  const digits = value.toLocaleString(locale, { style, notation, maximumSignificantDigits: 15 });
  return digits.replace(/\s%/, "%");
}

function makeNumberPattern(decimal, thousands) {
  const grouped = `[1-9]\\d{0,2}(?:[${thousands}\\s'’]\\d{2,3})*[${thousands}\\s'’]\\d{3}`;
  return new RegExp(
    `^[+-]?(?:(?:\\d+|${grouped})(?:[${decimal}]\\d*)?|[${decimal}]\\d+)(?:e[+-]?\\d+)?$`,
    "i",
  );
}

function parseNumber(column, text) {
  if (INFINITE.test(text)) return { value: parseExactNumber(text) };
  const hasPercent = text.endsWith("%");
  const bare = text
    .replace(hasPercent ? "%" : (column.symbol ?? CURRENCY), "")
    .replace("−", "-")
    .trim()
    .replace(/^\((.*)\)$|^(.*)-$/, "-$1$2")
    .replace(/^-\s+/, "-")
    .trim();
  const marks = column.notation === "," ? [",", "."] : [".", ","];
  const mark = marks.find((candidate) => NUMBER_PATTERNS[candidate].test(bare));
  if (!mark) return { value: INVALID };
  const plain = bare.replace(mark === "." ? /[,\s'’]/g : /[.\s'’]/g, "").replace(",", ".");
  // Among percentages a bare 0.26 is a share, unless no row came near it.
  const largest = Math.max(...(column.range ?? [1]).map(Math.abs));
  const isBarePercent = column.symbol === "%" && Math.abs(Number(plain)) > 1.5 * largest;
  let value = column.kind === "integer" ? parseExactNumber(plain) : Number(plain);
  if (hasPercent || isBarePercent) {
    const [digits, exponent = 0] = plain.split(/e/i);
    value = Number(`${digits}e${exponent - 2}`); // 7.1 / 100 is not the float nearest to 0.071
  }
  return { value, isAmbiguous: AMBIGUOUS.test(bare) || hasPercent !== (column.symbol === "%") };
}

/** The year, month and day of three fields, or nothing if their order is unknown. */
function parseDate(column, fields) {
  const named = fields.findIndex((field) => MONTHS.includes(field.slice(0, 3)));
  const orderByFormat = /^-?\d{3}/.test(fields[0]) ? "ymd" : ["mdy", "dmy"][named];
  const orderByMagnitude = fields[0] > 12 ? "dmy" : fields[1] > 12 ? "mdy" : undefined;
  const order = orderByFormat ?? column.notation ?? orderByMagnitude;
  if (!order) return [];
  const [year, month, day] = [..."ymd"].map((part) => fields[order.indexOf(part)]);
  const century = year.length > 2 ? 0 : year < 69 ? 2000 : 1900;
  const monthNumber = MONTHS.indexOf(month.slice(0, 3)) + 1 || Number(month);
  return [century + Number(year), monthNumber, Number(day)];
}

function parseDatetime(column, inputText) {
  const text = inputText.replace(/(?<=\d)(st|nd|rd|th)/, "");
  const dayFields = DAY.exec(text);
  const time = dayFields && TIME.exec(text.slice(dayFields[0].length));
  if (!time) return INVALID;
  const [year, month, day] = parseDate(column, dayFields.slice(1));
  const [clockHour, minute, second] = time.slice(1, 4).map((part) => Number(part ?? 0));
  const [fraction = "", half, zone = ""] = time.slice(4);
  const hour = half ? (clockHour % 12) + (half === "p" ? 12 : 0) : clockHour;
  const date = new Date(0);
  date.setUTCFullYear(year, month - 1, day);
  const isDay = date.getUTCMonth() === month - 1 && date.getUTCDate() === day;
  if (!isDay || hour > 23 || minute > 59 || second > 59 || (zone && !column.zoned)) {
    return INVALID;
  }
  const [, sign, hoursAhead = 0, minutesAhead = 0] = /^([+-])(\d+):(\d+)$/.exec(zone) ?? [];
  const ahead = (sign === "-" ? -1 : 1) * (60 * Number(hoursAhead) + Number(minutesAhead));
  const seconds = date.getTime() / 1000 + 60 * (60 * hour + minute - ahead) + second;
  const nanoseconds = BigInt(seconds) * 1_000_000_000n + BigInt(fraction.padEnd(9, "0"));
  const tick = NANOSECONDS_PER_DAY / BigInt(column.ticksPerDay);
  return nanoseconds / tick - BigInt(nanoseconds % tick < 0n); // rounded down, before 1970 too
}

/** The range of a column's values in words, with its unit. */
export function formatRange(column) {
  if (!column.range) return "";
  if (column.days) return column.days.join(" to ");
  const unit = column.symbol && column.symbol !== "%" ? ` ${column.symbol}` : "";
  return column.range.map((end) => formatNumber(column, end)).join(" to ") + unit;
}
