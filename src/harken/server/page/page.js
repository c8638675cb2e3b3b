const element = (id) => document.getElementById(id);
const headers = () => (element("key").value ? { Authorization: `Bearer ${element("key").value}` } : {});
let stopListening = null;

function say(text, isProblem = false) {
  element("status").textContent = text;
  element("status").classList.toggle("problem", isProblem);
}

function setState(state) {
  document.body.className = state;
  element("controls").disabled = state === "busy";
  element("choose").disabled = element("latency").disabled = state === "listening";
  element("level").hidden = state !== "listening";
  element("listen").textContent = state === "listening" ? "Stop" : "Start the microphone";
}

function addLine(seconds, text) {
  const line = document.createElement("p");
  const time = document.createElement("time");
  time.textContent = `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
  line.dir = "auto";
  line.append(time, text);
  element("finals").append(line);
}

async function request(path, options = {}) {
  const response = await fetch(path, { ...options, headers: headers() });
  element("login").hidden = response.status !== 401;
  const reply = await response.json().catch(() => null);
  if (!response.ok) throw new Error(reply?.error?.message ?? `the server answered ${response.status}`);
  return reply;
}

// Runs one job at a time, and shows why it failed if it does.
async function attempt(job) {
  setState("busy");
  try {
    await job();
  } catch (error) {
    say(error.message, true);
  }
  setState(element("login").hidden ? "" : "busy");
}

async function describeModel() {
  const [model] = (await request("v1/models")).data;
  element("model").textContent = model.id;
  for (const option of element("latency").options) option.disabled = !model.streams && option.value > 0;
  say("");
}

async function transcribeFile(file) {
  say(`Transcribing ${file.name}…`);
  const body = new FormData();
  body.append("response_format", "verbose_json");
  body.append("file", file);
  const { segments } = await request("v1/audio/transcriptions", { method: "POST", body });
  element("finals").replaceChildren();
  for (const segment of segments) addLine(segment.start, segment.text);
  say(segments.length ? file.name : `No speech was found in ${file.name}.`);
}

async function listen() {
  if (!navigator.mediaDevices) throw new Error("Browsers give the microphone only to pages on HTTPS or localhost.");
  const context = new AudioContext();
  let microphone;
  try {
    // These are tuned for listeners, and models are trained on audio without them.
    const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
    microphone = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new Error(`The microphone could not be opened: ${error.message}`);
    });
    await context.audioWorklet.addModule("page/capture.js");
    const capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    capture.connect(context.destination);
    await converse(context.createMediaStreamSource(microphone), capture);
    say("");
  } finally {
    microphone?.getTracks().forEach((track) => track.stop());
    context.close();
    stopListening = null;
    element("partial").textContent = "";
  }
}

function converse(source, capture) {
  const address = new URL(".", location);
  address.protocol = address.protocol.replace("http", "ws");
  if (element("key").value) address.searchParams.set("api_key", element("key").value);
  const socket = new WebSocket(address);
  const start = { signal: "start", continuous_decoding: true, sample_rate: source.context.sampleRate };
  if (element("latency").value) start.chunk_ms = Number(element("latency").value);
  socket.onopen = () => socket.send(JSON.stringify(start));

  capture.port.onmessage = ({ data: { samples, last } }) => {
    if (socket.readyState !== WebSocket.OPEN) return;
    socket.send(samples);
    if (last) socket.send(JSON.stringify({ signal: "end" }));
    element("level").value = Math.sqrt(samples.reduce((peak, sample) => Math.max(peak, sample), 0) / 32768);
  };

  function begin() {
    source.connect(capture);
    element("finals").replaceChildren();
    setState("listening");
    say("Listening…");
    stopListening = () => {
      setState("busy");
      source.disconnect();
      capture.port.postMessage("last");
    };
  }

  return new Promise((resolve, reject) => {
    socket.onclose = () => reject(new Error("The connection to the server was lost."));
    socket.onmessage = ({ data }) => {
      const message = JSON.parse(data);
      if (message.status !== "ok") reject(new Error(message.message));
      else if (message.type === "server_ready") begin();
      else if (message.type === "speech_end") resolve();
      else showResult(message);
    };
  });
}

function showResult({ type, nbest }) {
  const [{ sentence, word_pieces }] = JSON.parse(nbest);
  const following = innerHeight + scrollY >= document.documentElement.scrollHeight - 60;
  element("partial").textContent = type === "partial_result" ? sentence : "";
  if (type === "final_result" && sentence) addLine(word_pieces[0].start / 1000, sentence);
  if (following) scrollTo(0, document.documentElement.scrollHeight);
}

function take(file) {
  if (file && !element("controls").disabled && !stopListening) attempt(() => transcribeFile(file));
}

element("listen").onclick = () => (stopListening ? stopListening() : attempt(listen));
element("choose").onclick = () => element("file").click();
element("file").onchange = ({ target }) => {
  take(target.files[0]);
  target.value = "";
};
element("login").onsubmit = (event) => {
  event.preventDefault();
  attempt(describeModel);
};
for (const name of ["dragover", "dragleave", "drop"]) {
  addEventListener(name, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", name === "dragover");
    if (name === "drop") take(event.dataTransfer.files[0]);
  });
}
attempt(describeModel);
