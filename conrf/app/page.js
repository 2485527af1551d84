function visible(selector) {
  return [...document.querySelectorAll(selector)].find((element) => element.offsetParent);
}

function pressStylize() {
  visible("button.stylize")?.click();
}

// On a phone the results lie below the controls.
function showResults() {
  visible(".screen.stylized")?.scrollIntoView({ behavior: "smooth", block: "nearest" });
}

// The original follows the stylized video.
for (const kind of ["timeupdate", "play", "pause"]) {
  document.addEventListener(kind, ({ target: leader }) => {
    const follower = leader.closest(".stylized")?.closest(".screens").querySelector(".original video");
    if (!follower || follower.readyState < 2 || follower.seeking) return;
    const gap = Math.abs(follower.currentTime - leader.currentTime);
    if (Math.min(gap, leader.duration - gap) > 0.1) follower.currentTime = leader.currentTime;
    if (leader.paused !== follower.paused) leader.paused ? follower.pause() : follower.play().catch(() => {});
  }, true);
}

// Browsers play only muted videos by themselves.
document.addEventListener("loadstart", ({ target }) => { target.muted = true; }, true);

// Gradio's splat viewer ignores camera_position, and starts half a radian to the side and above, which a
// forward-facing capture never saw. A drag turns it to the front.
let turned;
new PerformanceObserver((list) => {
  const canvas = list.getEntries().some((entry) => entry.name.endsWith(".ply")) && visible(".splats canvas");
  if (!canvas || canvas === turned) return;
  turned = canvas;
  for (const [kind, pixels] of [["mousedown", 0], ["mousemove", 167], ["mouseup", 167]]) {
    canvas.dispatchEvent(new MouseEvent(kind, { clientX: pixels, clientY: -pixels, bubbles: true }));
  }
}).observe({ type: "resource" });
