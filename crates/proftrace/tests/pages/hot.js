// Spends nearly all its time in the loop of hotLoop, on lines 4 and 5.
function hotLoop(turns) {
  let value = 1;
  for (let turn = 0; turn < turns; turn++)
    value = (value * 31 + turn) % 1000003;
  return value;
}

function driver() {
  let sum = 0;
  for (let round = 0; round < 1000; round++) sum += hotLoop(200000);
  return sum;
}

// A call through a proxy is not inlined, so hotLoop keeps its own frame.
hotLoop = new Proxy(hotLoop, {});
console.log(driver());
