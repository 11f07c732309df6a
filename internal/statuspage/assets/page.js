// Polls page.json, whose types are in data.go, and renders it.
import { createElement, setChildren } from './dom.js';
import { createPlot } from './plot.js';

const POLL_INTERVAL_MS = 2000;
const REQUEST_TIMEOUT_MS = 5000;
// In order of severity.
const SPACE_STATES = ['stale', 'loading', 'refreshing', 'ready'];
const CLASS_BY_STATE = {
  streaming: 'good', ready: 'good', standby: 'neutral', refreshing: 'neutral',
  starting: 'warning', waiting: 'warning', loading: 'warning',
};
const CLASS_BY_LEVEL = { info: 'neutral', warn: 'warning' };

const formatInteger = new Intl.NumberFormat('en').format;
const formatCompact = new Intl.NumberFormat('en', { notation: 'compact' }).format;
const LAG_PLOT = { title: 'Lag', labelByKey: { lag: 'peak' }, formatValue: formatDuration };
const RATE_PLOT = { title: 'Rows/s', labelByKey: { rows: 'binlog peak', scanned: 'scan peak' }, formatValue: formatCompact };

// The number of rows in each list, by the id of the button that removes the limit.
const rowLimits = { 'all-spaces': 50, 'all-events': 12 };
const filterInput = document.getElementById('filter');
let data;
let lastReplyAt;

function formatDuration(seconds) {
  if (seconds < 10) {
    return `${Number(seconds.toFixed(1))} s`;
  }
  const [unit, unitSeconds] = [['d', 86400], ['h', 3600], ['min', 60], ['s', 1]].find(([, size]) => seconds >= 2 * size);
  return `${Math.round(seconds / unitSeconds)} ${unit}`;
}

function formatLag(target) {
  return target.lag === null ? 'unknown' : formatDuration(target.lag);
}

/** Returns texts such as "2 stale", the most severe state first. */
function listSpaceCounts(target) {
  const states = SPACE_STATES.filter((state) => target.space_counts[state]);
  return states.map((state) => `${formatInteger(target.space_counts[state])} ${state}`);
}

function createBadge(text, className = CLASS_BY_STATE[text] ?? 'bad') {
  return createElement('span', { class: `badge ${className}` }, text);
}

function createTime(unixSeconds, text) {
  const date = new Date(unixSeconds * 1000);
  return createElement('time', { datetime: date.toISOString(), title: date.toLocaleString() }, text);
}

function renderHealth(text, className) {
  setChildren('health', createBadge(text, className));
  document.title = `${text} · replicatord`;
}

function renderSummary() {
  const unhealthyCount = data.targets.filter((target) => !target.healthy).length;
  if (unhealthyCount === 0) {
    renderHealth('healthy', 'good');
  } else if (data.targets.length === 1) {
    renderHealth('not healthy', 'bad');
  } else {
    renderHealth(`${unhealthyCount} of ${data.targets.length} targets not healthy`, 'bad');
  }
  setChildren('version', data.version);
}

function createTargetLink(target, index) {
  const attributes = { href: `#${new URLSearchParams({ target: target.name })}`, 'aria-current': index === data.selected_index };
  return createElement('a', { class: `card ${target.healthy ? 'healthy' : 'unhealthy'}`, ...attributes },
    createElement('strong', {}, target.name),
    createBadge(target.state),
    createElement('small', { class: 'muted' }, `lag ${formatLag(target)}`),
    createElement('small', { class: 'space-count' }, listSpaceCounts(target)[0]));
}

function renderTarget(target) {
  const createFigure = (label, text) => createElement('div', {}, createElement('dt', { class: 'muted' }, label), createElement('dd', {}, text));
  const position = target.file && `${target.file}:${target.position}`;
  setChildren('target',
    createElement('div', { class: 'heading' },
      createElement('h2', {}, target.name || 'Replication'),
      createBadge(target.state),
      createElement('span', { class: 'muted' }, [position, target.daemon].filter(Boolean).join(' · '))),
    target.state === 'standby' && createElement('p', { class: 'notice neutral' }, 'Another daemon holds the lease. The figures are those of that daemon.'),
    target.problem && createElement('p', { class: 'notice bad' }, target.problem),
    target.reload_error && createElement('p', { class: 'notice warning' }, `The daemon rejected its last reload: ${target.reload_error}`),
    createElement('dl', {},
      createFigure('Lag', formatLag(target)),
      createFigure('Transactions/s', formatInteger(target.rates.transactions)),
      createFigure('Rows/s', formatInteger(target.rates.rows)),
      createFigure('Scanned rows/s', formatInteger(target.rates.scanned))));
}

function createProgress({ scanned = 0, total, eta }) {
  const parts = [`${Math.floor(100 * scanned / total)}% of about ${formatInteger(total)} rows`, eta && `${formatDuration(eta)} left`];
  return createElement('div', { class: 'progress' },
    createElement('progress', { value: scanned, max: total, 'aria-label': 'Scan progress' }),
    createElement('small', { class: 'muted' }, parts.filter(Boolean).join(' · ')));
}

function createVerification(space) {
  return [
    space.verified_at ? createTime(space.verified_at, `${formatDuration(Math.max(0, data.now - space.verified_at))} ago`) : 'none yet',
    space.repairs && createElement('span', { class: 'repairs' }, ` · ${formatInteger(space.repairs)} repaired`),
    space.verify_total && createElement('div', {}, `next one ${Math.floor(100 * (space.verify_scanned ?? 0) / space.verify_total)}% done`),
    space.verify_wait_reason && createElement('div', {}, `paused: ${space.verify_wait_reason}`),
  ];
}

function createSpaceRow(space) {
  return createElement('tr', {},
    createElement('th', { scope: 'row' }, space.name),
    createElement('td', { class: 'state' }, createBadge(space.state)),
    createElement('td', { class: 'number' }, formatInteger(space.tuples)),
    createElement('td', { class: 'verification muted' }, ...createVerification(space)),
    createElement('td', { class: 'reason' }, space.reason, space.total && createProgress(space)));
}

/** Returns the rows within the limit of the button buttonId, and shows that button if there are more. */
function limitRows(rows, buttonId) {
  document.getElementById(buttonId).hidden = rows.length <= rowLimits[buttonId];
  setChildren(buttonId, `Show all ${formatInteger(rows.length)}`);
  return rows.slice(0, rowLimits[buttonId]);
}

function renderSpaces(target) {
  const filter = filterInput.value.trim().toLowerCase();
  const spaces = data.spaces
    .filter((space) => space.name.toLowerCase().includes(filter) || space.state === filter)
    .toSorted((a, b) => SPACE_STATES.indexOf(a.state) - SPACE_STATES.indexOf(b.state));
  setChildren('space-counts', listSpaceCounts(target).join(' · '), target.problem && data.spaces.length > 0 && ', as last reported');
  setChildren('spaces', ...limitRows(spaces, 'all-spaces').map(createSpaceRow));
  document.getElementById('no-spaces').hidden = spaces.length > 0;
}

function createEventRow(event) {
  const date = new Date(event.time * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  const subject = [event.target, event.space].filter(Boolean).join(' / ');
  return createElement('li', { class: CLASS_BY_LEVEL[event.level] ?? 'bad' },
    createTime(event.time, isToday ? date.toLocaleTimeString('en-GB') : date.toLocaleDateString('en-GB', { dateStyle: 'medium' })),
    createElement('div', {},
      subject && createElement('strong', {}, `${subject} `),
      event.message,
      event.count > 1 && createElement('span', { class: 'muted' }, ` (and ${formatInteger(event.count - 1)} similar)`),
      event.detail && createElement('div', { class: 'muted' }, event.detail)));
}

function renderPage() {
  const target = data.targets[data.selected_index];
  document.querySelector('main').hidden = false;
  setChildren('targets', ...(data.targets.length > 1 ? data.targets.map(createTargetLink) : []));
  renderTarget(target);
  setChildren('lag-plot', ...createPlot(LAG_PLOT, data.samples, data.now));
  setChildren('rate-plot', ...createPlot(RATE_PLOT, data.samples, data.now));
  renderSpaces(target);
  setChildren('events', ...limitRows(data.events, 'all-events').map(createEventRow));
}

function renderConnection(isConnected) {
  document.getElementById('disconnected').hidden = isConnected;
  document.querySelector('main').classList.toggle('outdated', !isConnected);
  if (isConnected) {
    renderSummary();
    return;
  }
  renderHealth('not answering', 'bad');
  setChildren('disconnected', 'The daemon is not answering. ', lastReplyAt && `This is its state at ${lastReplyAt.toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'medium' })}. `, 'Retrying…');
}

async function refreshPage() {
  const fragment = location.hash;
  const reply = await fetch(`page.json?${fragment.slice(1)}`, { signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) })
    .then((response) => (response.ok ? response.json() : null))
    .catch(() => null);
  if (fragment !== location.hash) {
    // Another target was selected during the request.
    return;
  }
  if (reply) {
    data = reply;
    lastReplyAt = new Date();
    renderPage();
  }
  renderConnection(reply !== null);
}

async function pollDaemon() {
  try {
    await refreshPage();
  } finally {
    setTimeout(pollDaemon, POLL_INTERVAL_MS);
  }
}

for (const buttonId of Object.keys(rowLimits)) {
  document.getElementById(buttonId).addEventListener('click', () => {
    rowLimits[buttonId] = Infinity;
    renderPage();
  });
}
filterInput.addEventListener('input', renderPage);
window.addEventListener('hashchange', refreshPage);
pollDaemon();
