async function unpacked(id) {
  const text = atob(document.getElementById(id).textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

// Plotly scales y to all the data, which flattens the part that is in view.
function fitHeight(chart) {
  const place = (x) => (typeof x === "string" ? Date.parse(x.replace(" ", "T") + (x.length > 10 ? "Z" : "")) : x);
  const [from, to] = chart.layout.xaxis.range.map(place);
  const inView = (x) => place(x) >= from && place(x) <= to;
  const values = chart.data.flatMap((trace) => trace.y.filter((y, i) => y !== null && inView(trace.x[i])));
  const low = Math.min(...values), high = Math.max(...values), room = (high - low) / 20;
  return Plotly.relayout(chart, room > 0 ? { "yaxis.range": [low - room, high + room] } : { "yaxis.autorange": true });
}

async function draw(chart, { data, layout, views }) {
  // On a touch screen a drag must scroll the page.
  if (matchMedia("(pointer: coarse)").matches) layout.dragmode = false;
  const buttons = [["zoom2d", "pan2d", "autoScale2d", "toImage"]];
  await Plotly.newPlot(chart, data, layout, { responsive: true, displaylogo: false, modeBarButtons: buttons });
  if (!views.length) return;
  chart.parentElement.querySelector("select").onchange = async ({ target }) => {
    await Plotly.restyle(chart, { y: views[target.selectedIndex][1] });
    await fitHeight(chart);
  };
  chart.on("plotly_relayout", (change) => {
    const moved = (name) => Object.keys(change).some((key) => key.startsWith(name));
    if (moved("xaxis") && !moved("yaxis")) fitHeight(chart);
  });
  await fitHeight(chart);
}

const [library, charts] = await Promise.all([unpacked("plotly"), unpacked("charts").then(JSON.parse)]);
document.head.append(Object.assign(document.createElement("script"), { textContent: library }));
const places = document.querySelectorAll(".chart");
for (const [i, chart] of charts.entries()) await draw(places[i], chart);
document.body.dataset.drawn = charts.length;
