// What the reader has chosen. It is kept in the address after "#", so that any view can be linked.

const readAddress = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const ADDRESS_DELAY_MS = 150; // Browsers limit how often the address may change.

export let chosen = readAddress();
/** What is not worth a link. */
export const passing = { cursor: null, filter: "" };

let redraw, addressTimer;

export function follow(onChoice, onNavigation) {
  redraw = onChoice;
  addEventListener("hashchange", () => {
    clearTimeout(addressTimer);
    chosen = readAddress();
    onNavigation();
  });
}

export function linkTo(choices) {
  return `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value != null))}`;
}

/** Adds to the address, but not to the history. */
export function remember(choices) {
  const before = linkTo(chosen);
  chosen = { ...chosen, ...choices };
  if (linkTo(chosen) === before) return;
  clearTimeout(addressTimer);
  const address = location.hash;
  addressTimer = setTimeout(() => {
    // A link may have been followed, with its event yet to come.
    if (location.hash === address) history.replaceState(null, "", linkTo(chosen));
  }, ADDRESS_DELAY_MS);
}

export function choose(choices) {
  remember(choices);
  redraw();
}

export function note(name, value) {
  if (passing[name] === value) return;
  passing[name] = value;
  redraw();
}
