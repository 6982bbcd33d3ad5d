// Keeping a view's filters, and what is open in it, in the page's address.

/** `controls` has the field of each filter, by its name in the address. `changed` hears edits. */
export function address(view, controls, changed) {
  const values = () => Object.entries(controls).map(([name, { value }]) => [name, value]);
  const filters = () => Object.fromEntries(values().filter(([, value]) => value));
  const link = (open = {}) => `#${new URLSearchParams({ view, ...filters(), ...open })}`;
  let opened = {};

  /** Says in the address what is open, with no new step for the Back button. */
  function write(open = opened) {
    opened = open;
    history.replaceState(null, "", link(open));
  }

  /** Takes the filters of an address, and returns whether they differ. A bare one keeps them. */
  function read(query) {
    if (query.size <= 1) return false;
    const before = link();
    for (const [name, control] of Object.entries(controls)) {
      const value = query.get(name) ?? "";
      const isListed = !control.options || [...control.options].some((o) => o.value === value);
      if (!isListed) control.add(new Option(value, value));
      if (control.value !== value) control.value = value;
    }
    return link() !== before;
  }

  for (const control of Object.values(controls)) {
    control.addEventListener("input", () => {
      write();
      changed();
    });
  }
  return { filters, link, read, write };
}
