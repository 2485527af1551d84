// Sends the form, keeps it through a reload, and fills the page's slots with what the server says of this visitor.
window.conrf = (() => {
  const BUSY_MS = 300, IDLE_MS = 4000, TYPING_MS = 400;
  const STYLES = [["text", "image", "saved_style"], ["mix_text", "mix_image"], ["rest_text", "rest_image"]];
  const KEPT_BY_EXAMPLES = /\.(refine|move|amount|frames|size)$/;
  const kept = { secret: crypto.getRandomValues(new Uint32Array(4)).join("-"), form: {}, clicks: [], own: null };
  try { Object.assign(kept, JSON.parse(sessionStorage.conrf)); } catch {} // a first visit, or storage is blocked
  let server, trigger, defaults, sections, ownName, wake, typing, closed, seen;
  let slots = {}, filling = {}, unanswered = 0;
  const requests = [], same = (a, b) => JSON.stringify(a) === JSON.stringify(b);
  const save = () => { try { sessionStorage.conrf = JSON.stringify(kept); } catch {} };
  const empty = (name) => (name.endsWith("text") ? "" : defaults[name]);
  const blank = (names) => Object.fromEntries(names.map((name) => [name, empty(name)]));
  const inTab = (tab, fields) => fields.map((field) => `${tab}.${field}`);
  const reveal = (element) => element.scrollIntoView({ behavior: "smooth", block: "nearest" });

  function start(...given) {
    [server, trigger, [defaults, sections, ownName]] = given;
    seen = { ...defaults };
    kept.form = { ...defaults, ...kept.form };
    setTimeout(() => { fill(kept.form); ask("global", "scene"); follow(); });
  }

  function fill(changes) {
    Object.assign(kept.form, changes);
    Object.assign(filling, changes);
    save();
    trigger("fill");
  }

  // The controls' new values. A section opens if it is given something, so that what is used is in sight.
  function updates() {
    const changes = filling, given = Object.keys(changes).filter((name) => changes[name]);
    const update = (wanted, props) => ({ __type__: "update", ...(wanted && props) });
    filling = {};
    return [
      ...Object.keys(defaults).map((name) => update(name in changes, { value: changes[name] })),
      ...sections.map((pattern) => update(given.some((name) => name.match(pattern)), { open: true })),
    ];
  }

  // Takes in what the visitor has changed. Of a style's text, image and file, the last one given clears the others.
  function read(values) {
    if (seen) Object.keys(defaults).forEach((name, i) => {
      const value = values[i] ?? null, [tab, field] = name.split(".");
      if (same(value, seen[name])) return;
      seen[name] = value;
      if (same(value, kept.form[name])) return;
      kept.form[name] = value;
      const rivals = STYLES.find((group) => group.includes(field))?.filter((other) => other !== field) ?? [];
      if (field === "saved_style") rivals.push(...STYLES[1]);
      if (value && inTab(tab, rivals).some((other) => kept.form[other])) fill(blank(inTab(tab, rivals)));
      if (name === "scene") showScene(value);
      if (field === "threshold" && (kept.form["local.select"] || kept.clicks.length)) {
        clearTimeout(typing);
        typing = setTimeout(ask, TYPING_MS, "local", "select");
      }
    });
    save();
  }

  function showScene(scene) {
    kept.clicks = [];
    fill({ scene });
    ask("global", "scene");
  }

  function ask(tab, kind) {
    clearTimeout(typing);
    requests.push([tab, kind]);
    unanswered += 1;
    closed = null;
    trigger("ask");
    draw();
    if (kind === "stylize") reveal(document.querySelector(`#${tab} .stylized`));
  }

  function pack(values) {
    read(values);
    const [tab, kind] = requests.shift() ?? ["global", "scene"];
    const form = { scene: kept.form.scene, clicks: tab === "local" ? kept.clicks : [] };
    for (const name in defaults) if (name.startsWith(`${tab}.`)) form[name.split(".")[1]] = kept.form[name];
    return [JSON.stringify([kept.secret, tab, kind, form]), ...values.map(() => null)];
  }

  async function follow() {
    for (;;) {
      const woken = new Promise((resolve) => { wake = resolve; }), pending = unanswered;
      const news = await server.news(kept.secret).catch(() => null);
      slots = { ...slots, status: "<p>There is no connection to the app. Trying again…</p>", ...news?.slots };
      if (!news?.slots) unanswered = requests.length = 0;
      if (news?.own && news.own !== kept.own) { kept.own = news.own; showScene(ownName); }
      if (!pending || unanswered) draw();
      setTimeout(wake, news?.busy || pending ? BUSY_MS : IDLE_MS);
      await woken;
    }
  }

  function draw() {
    const mark = ([x, y, keep]) => `<i class="${keep ? "keep" : "away"}" style="left: ${100 * x}%; top: ${100 * y}%"></i>`;
    const status = unanswered ? "<div>Sending…<progress></progress></div>" : slots.status === closed ? "" : slots.status;
    const contents = { ...slots, status, marks: kept.clicks.map(mark).join("") };
    for (const slot of document.querySelectorAll("[data-slot]")) {
      const html = contents[slot.dataset.slot] ?? "";
      if (slot.html === html) continue;
      slot.html = html;
      patch(slot, Object.assign(document.createElement("template"), { innerHTML: html }).content);
    }
    // Gradio serves a page only as a download.
    document.querySelectorAll("iframe[data-page]:not([src])").forEach(async (frame) => {
      frame.src = "about:blank";
      const page = await (await fetch(frame.dataset.page)).arrayBuffer();
      frame.src = URL.createObjectURL(new Blob([page], { type: "text/html" }));
      frame.onload = () => URL.revokeObjectURL(frame.src);
      reveal(frame);
    });
  }

  // Changes only what differs, so that pictures do not flash and a button can be pressed while its bar moves.
  function patch(old, wanted) {
    const olds = [...old.childNodes], news = [...wanted.childNodes];
    olds.slice(news.length).forEach((node) => node.remove());
    news.forEach((node, i) => {
      if (!olds[i]) return old.append(node);
      if (!node.attributes || olds[i].nodeName !== node.nodeName) return olds[i].isEqualNode(node) || olds[i].replaceWith(node);
      for (const { name } of [...olds[i].attributes]) if (!node.hasAttribute(name)) olds[i].removeAttribute(name);
      for (const { name, value } of node.attributes) if (olds[i].getAttribute(name) !== value) olds[i].setAttribute(name, value);
      patch(olds[i], node);
    });
  }

  function showExample(tab, form) {
    const names = Object.keys(defaults).filter((name) => name.startsWith(`${tab}.`) && !KEPT_BY_EXAMPLES.test(name));
    if (form.scene) showScene(form.scene);
    fill(Object.fromEntries(names.map((name) => [name, form[name.split(".")[1]] ?? empty(name)])));
    ask(tab, "stylize");
  }

  function changeClicks(clicks) {
    kept.clicks = clicks;
    ask("local", "select");
  }

  document.addEventListener("click", ({ target, clientX, clientY, shiftKey }) => {
    const data = target.closest("button")?.dataset ?? {}, box = target.getBoundingClientRect();
    if (data.example) showExample(...JSON.parse(data.example));
    if ("cancel" in data) server.cancel(kept.secret, data.cancel).then(() => wake());
    if (target.matches("#status .close")) { closed = slots.status; draw(); }
    if (target.matches(".clicks .undo")) changeClicks(kept.clicks.slice(0, -1));
    if (target.matches(".picker img")) {
      const share = (part, whole) => Math.min(Math.max(+(part / whole).toFixed(3), 0), 1);
      const x = share(clientX - box.left, box.width), y = share(clientY - box.top, box.height);
      changeClicks([...kept.clicks, [x, y, !shiftKey && !document.getElementById("away").checked]]);
    }
  });

  // The original follows the stylized video.
  for (const kind of ["timeupdate", "play", "pause"]) {
    document.addEventListener(kind, ({ target: leader }) => {
      const follower = leader.closest(".stylized")?.nextElementSibling.querySelector("video");
      if (!follower || follower.readyState < 2 || follower.seeking) return;
      const gap = Math.abs(follower.currentTime - leader.currentTime);
      if (Math.min(gap, leader.duration - gap) > 0.1) follower.currentTime = leader.currentTime;
      if (leader.paused !== follower.paused) leader.paused ? follower.pause() : follower.play().catch(() => {});
    }, true);
  }

  return {
    start, draw, read, updates, pack, ask,
    answered() { unanswered = Math.max(unanswered - 1, 0); wake(); },
    unmix(tab) { fill(blank(inTab(tab, STYLES[1]))); },
    vary(tab) { fill({ [`${tab}.seed`]: kept.form[`${tab}.seed`] + 1, [`${tab}.refine`]: true }); ask(tab, "stylize"); },
    open(files) { if (files.some((file) => file.path.endsWith(".safetensors"))) ask("capture", "fit"); },
  };
})();
