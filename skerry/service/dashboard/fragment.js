// The URL fragment, which names the selected run and its view, or the compared runs.

// A token may contain "+", which URLSearchParams would decode as a space.
export const parseFragment = () =>
  new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B"));

export const formatViewFragment = (runId, view) => `#run=${runId}&view=${view}`;
