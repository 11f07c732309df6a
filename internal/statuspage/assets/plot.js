// Draws the samples of history.go as SVG.
import { createElement, createSvgElement } from './dom.js';

const WIDTH = 1000;
const HEIGHT = 100;
// The time axis is the shortest of these that covers the samples.
const RANGE_MINUTES = [4, 10, 30, 60];
// A longer interval between two samples, as in a suspended daemon, interrupts the line.
const MAX_GAP_SECONDS = 15;

/** Returns the least of 1, 2, 4, 10, 20, 40... that is at least value. */
function roundAxisLimit(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return magnitude * [1, 2, 4, 10].find((factor) => factor * magnitude >= value);
}

/** Returns the runs of consecutive samples that have a value for key. */
function splitSegments(samples, key) {
  const segments = [];
  let previousTime = -Infinity;
  for (const sample of samples) {
    if (sample[key] === null) {
      previousTime = -Infinity;
      continue;
    }
    if (sample.time - previousTime > MAX_GAP_SECONDS) {
      segments.push([]);
    }
    segments.at(-1).push(sample);
    previousTime = sample.time;
  }
  return segments;
}

function createSeries(samples, key, getX, getY) {
  let line = '';
  let area = '';
  for (const segment of splitSegments(samples, key)) {
    const points = segment.map((sample) => `${getX(sample.time)},${getY(sample[key])}`).join('L');
    // h0 makes a single point visible.
    line += `M${points}h0`;
    area += `M${getX(segment[0].time)},${HEIGHT}L${points}V${HEIGHT}Z`;
  }
  return createSvgElement('g', { class: `series ${key}` },
    createSvgElement('path', { class: 'area', d: area }),
    createSvgElement('path', { class: 'line', d: line }));
}

function createAxis(className, labels) {
  return createElement('div', { class: `${className} muted` }, ...labels.map((label) => createElement('span', {}, label)));
}

/**
 * Returns a heading with a legend, and the plot.
 * @param {{title: string, labelByKey: Record<string, string>, formatValue: (value: number) => string}} plot
 * @param {{time: number}[]} samples
 * @param {number} now in Unix seconds
 */
export function createPlot({ title, labelByKey, formatValue }, samples, now) {
  const keys = Object.keys(labelByKey);
  const getPeak = (key) => Math.max(0, ...samples.map((sample) => sample[key]));
  const limit = roundAxisLimit(Math.max(...keys.map(getPeak)));
  const ageMinutes = (now - (samples[0]?.time ?? now)) / 60;
  const rangeMinutes = RANGE_MINUTES.find((minutes) => minutes >= ageMinutes) ?? RANGE_MINUTES.at(-1);
  const getX = (time) => Math.max(0, WIDTH * (1 - (now - time) / 60 / rangeMinutes)).toFixed(1);
  const getY = (value) => (HEIGHT * (1 - value / limit)).toFixed(1);
  const legend = keys.map((key) => createElement('span', { class: `legend ${key}` }, `${labelByKey[key]} ${formatValue(getPeak(key))}`));
  return [
    createElement('div', { class: 'heading' }, createElement('h2', {}, title), ...legend),
    createElement('div', { class: 'plot' },
      createAxis('y-axis', [limit, limit / 2, 0].map((value) => formatValue(value))),
      createSvgElement('svg', { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': title },
        createSvgElement('path', { class: 'grid', d: `M0,0H${WIDTH}M0,${HEIGHT / 2}H${WIDTH}M0,${HEIGHT}H${WIDTH}` }),
        ...keys.map((key) => createSeries(samples, key, getX, getY))),
      createAxis('x-axis', [`${rangeMinutes} min ago`, `${rangeMinutes / 2} min ago`, 'now'])),
  ];
}
