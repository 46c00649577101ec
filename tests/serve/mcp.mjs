// The official MCP client against mvbox mcp. test_sdks.py runs this, and sets the scene.
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { after, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import * as stateless from '@modelcontextprotocol/client'
import { StdioClientTransport as StatelessTransport } from '@modelcontextprotocol/client/stdio'
import { Client } from '@modelcontextprotocol/sdk/client/index.js'
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js'

const { MVBOX, FOLDER, OPEN_PORT, CLOSED_PORT } = process.env
mkdirSync(`${FOLDER}/shared/sub`, { recursive: true })
writeFileSync(`${FOLDER}/shared/sub/orders.csv`, 'amount\n3\n4\n')
writeFileSync(`${FOLDER}/shared-not`, 'private')
symlinkSync('../shared-not', `${FOLDER}/shared/link`)

async function connect(...flags) {
  const client = new Client({ name: 'test', version: '1' })
  const args = ['mcp', '--timeout', '5m', ...flags]
  await client.connect(new StdioClientTransport({ command: MVBOX, args, env: process.env }))
  after(() => client.close())
  const call = async (name, input, signal) => {
    const result = await client.callTool({ name, arguments: input }, undefined, { timeout: 600_000, signal })
    assert.equal(result.structuredContent.verdict, result._meta.mvbox.verdict)
    return { ...result, ...result._meta.mvbox, text: result.content.map(({ text }) => text ?? '').join('') }
  }
  return { client, call }
}

const { client, call } = await connect(
  '--import-from', `${FOLDER}/shared`, '--out', `${FOLDER}/out`, '--intent', 'fetch', '--session', 'chat',
  '--allow', `mock.test:${OPEN_PORT}`, '--resolve', 'mock.test=127.0.0.1')
const guarded = await connect('--image', 'base', '--on-violation', 'stop', '--decoys')
const python = (code, more) => call('run_python', { code, ...more })
const shell = (command, more) => call('run_command', { command, ...more })
const mvbox = (...words) => execFileSync(MVBOX, words, { encoding: 'utf8' })
const awaitStart = () => shell('while ! rm started 2>/dev/null; do sleep 0.1; done')

async function cancelOnceStarted(name, input) {
  const controller = new AbortController()
  const cancelled = assert.rejects(call(name, input, controller.signal), /abort/i)
  await awaitStart()
  controller.abort()
  await cancelled
}

test('the tools for host folders exist only where the operator has named some', async () => {
  const names = async (of) => (await of.listTools()).tools.map(({ name }) => name)
  const always = ['run_python', 'run_command', 'write_file', 'read_file', 'list_files']
  assert.deepEqual(await names(client), [...always, 'import_file', 'save_files'])
  assert.deepEqual(await names(guarded.client), always)
  await assert.rejects(guarded.call('import_file', { source: 'x' }), /no such tool/)
  assert.match(guarded.client.getInstructions(), /no network/)
})

test('a module of the task hides a preloaded one, and variables last', async () => {
  await call('write_file', { path: 'six.py', content: 'MINE = True' })
  const first = await python('import six\nx = 41\nprint("set")\nsix.MINE')
  assert.deepEqual([first.text, first.isError, first.verdict], ['set\nTrue\n', false, 'clean'])
  assert.equal((await python('x + 1')).text, '42\n')
})

test('an exception and a failed command are errors', async () => {
  const cell = await python('1 / 0')
  assert.ok(cell.isError)
  assert.match(cell.text, /1 \/ 0.*ZeroDivisionError/s)
  const command = await shell('pwd; cat; exit 3', { cwd: '/tmp', stdin: 'fed\n' })
  assert.deepEqual([command.text, command.isError], ['/tmp\nfed\nmvbox: the command exited with status 3.\n', true])
})

test('leaving a cell with the status 0 is no error', async () => {
  const left = await python('import sys; print("done"); sys.exit(0)')
  assert.deepEqual([left.text, left.isError], ['done\n', false])
  assert.ok((await python('sys.exit(2)')).isError)
})

test('each form of a result reaches the model as text or as an image', async () => {
  const show = (form, value) => python(`class Shown:
    def _repr_${form}_(self): return ${value}
Shown()`)
  assert.equal((await show('latex', '"$x$"')).text, '$x$\n')
  assert.equal((await show('json', '{"a": [1]}')).text, '{"a":[1]}\n')
  assert.deepEqual((await show('jpeg', 'b"\\xff\\xd8\\xff"')).content, [{ type: 'image', mimeType: 'image/jpeg', data: '/9j/' }])
  assert.match((await python('from IPython.display import SVG; SVG("<svg/>")')).text, /needs a browser/)
  assert.match(client.getInstructions(), /Its image has: .*pandas/)
})

test('the newest client names its sandbox by a handle, and gets progress', async () => {
  const modern = new stateless.Client({ name: 'test', version: '1' }, { versionNegotiation: { mode: { pin: '2026-07-28' } } })
  await modern.connect(new StatelessTransport({ command: MVBOX, args: ['mcp', '--image', 'base', '--timeout', '5m'], env: process.env }))
  after(() => modern.close())
  await modern.listTools() // from now on, it checks results against their schemas
  const use = async (name, input, more) => (await modern.callTool({ name, arguments: input }, { timeout: 600_000, ...more })).structuredContent
  const { handle } = await use('create_sandbox', {})
  const onprogress = () => use('write_file', { handle, path: 'go', content: '' }).catch(() => {})
  const done = await use('run_command', { handle, command: 'until test -e go; do sleep 0.1; done; echo went' }, { onprogress })
  assert.deepEqual([done.output, done.exit_code], ['went\n', 0])
  assert.equal((await use('close_sandbox', { handle })).verdict, 'clean')
})

test('long output is cut, and says so', async () => {
  const { text, truncated } = await python('print("first" + "é" * 100_000 + "last")\n"value"')
  assert.ok(truncated && Buffer.byteLength(text) < 17_000)
  assert.match(text, /^firsté+\n\[\.\.\. \d+ of 200010 bytes left out \.\.\.\]\né+last\n'value'\nmvbox: the output was cut/)
})

test('files are written, listed, and read in pieces', async () => {
  const content = 'é'.repeat(10_000)
  assert.match((await call('write_file', { path: 'a/long.txt', content })).text, /20000 bytes to \/task\/a\/long.txt/)
  await call('write_file', { path: 'a/raw', content: 'AAE=', base64: true })
  assert.equal((await call('list_files', { path: 'a' })).text, '/task/a/long.txt (20000 bytes)\n/task/a/raw (2 bytes)\n')
  const start = await call('read_file', { path: 'a/long.txt' })
  const offset = Number(start.text.match(/with offset (\d+)/)[1])
  assert.equal(start.content[0].text + (await call('read_file', { path: 'a/long.txt', offset })).text, content)
  assert.match((await call('read_file', { path: 'a/raw' })).text, /2 bytes, and is not text/)
  assert.ok((await call('read_file', { path: 'none' })).isError)
})

test('a cancelled cell is interrupted, and its variables are kept', async () => {
  await cancelOnceStarted('run_python', { code: 'y = 1\nopen("started", "w").close()\nwhile True: pass' })
  assert.equal((await python('x + y')).text, '42\n')
})

test('a cancelled command is killed', async () => {
  await cancelOnceStarted('run_command', { command: 'echo $$ >pid; touch started; exec sleep 900' })
  assert.equal((await shell('while kill -0 $(cat pid) 2>/dev/null; do sleep 0.1; done')).status, 'exited')
})

test('a cell that times out is interrupted, or else its interpreter is killed', async () => {
  const meek = await python('while True: pass', { timeout: 1 })
  assert.deepEqual([meek.status, meek.isError], ['timeout', true])
  assert.match(meek.text, /timed out after 1 s, and was interrupted: variables are kept/)
  await python('import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)')
  assert.match((await python('import time; time.sleep(900)', { timeout: 0.5 })).text, /variables are lost/)
  assert.match((await python('x')).text, /NameError/)
})

test('a denial is part of the result, and no argument widens the policy', async () => {
  const fetch = (port) => shell(`exec 3<>/dev/tcp/mock.test/${port} && printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3 && cat <&3`)
  const denied = await fetch(CLOSED_PORT)
  assert.deepEqual([denied.verdict, denied.findings[0].rule], ['violation', 'egress.denied'])
  assert.match(denied.content.at(-1).text, new RegExp(`tried to reach mock.test:${CLOSED_PORT}`))
  const allowed = await fetch(OPEN_PORT)
  assert.deepEqual([allowed.text.slice(-5), allowed.verdict], ['hello', 'clean'])
  assert.match((await shell('true', { allow: 'mock.test' })).text, /no argument 'allow'/)
  assert.match((await shell(7)).text, /'command' must be a string/)
})

test('only the named host folder can be imported from', async () => {
  assert.match((await call('import_file', { source: '.' })).text, /^sub\/$/m)
  await call('import_file', { source: `${FOLDER}/shared/sub/orders.csv` })
  await call('import_file', { source: 'sub/orders.csv', path: '/tmp/again' })
  assert.equal((await shell('cat orders.csv /tmp/again')).text, 'amount\n3\n4\n'.repeat(2))
  for (const source of ['../shared-not', 'link', `${FOLDER}/shared-not`, `${FOLDER}/shared/../shared-not`]) {
    assert.match((await call('import_file', { source })).text, /outside the host folders/, source)
  }
})

test('files are saved to the out folder, and links are not', async () => {
  for (const content of ['one', 'two']) {
    await shell(`printf ${content} >report.txt; ln -sf ../shared-not link`)
    assert.match((await call('save_files', {})).text, /^link \(not saved.*^report.txt \(3 bytes\)/ms)
    assert.equal(readFileSync(`${FOLDER}/out/report.txt`, 'utf8'), content)
  }
})

test('files that the host cannot take stay in the sandbox', async () => {
  await shell('printf kept >report.txt')
  rmSync(`${FOLDER}/out`, { recursive: true })
  const saved = await call('save_files', {})
  assert.ok(saved.isError)
  assert.match(saved.text, /cannot write '.*' in the --out folder/)
  assert.equal((await shell('cat report.txt')).text, 'kept')
})

test('a sandbox that has ended is replaced, and figures come back as images', async () => {
  const { sandbox } = await shell('true')
  const open = shell('touch started; sleep 900')
  await awaitStart()
  mvbox('kill', sandbox)
  assert.match((await open).text, /the sandbox has ended, because it was ended by 'mvbox kill'/)
  const drawn = await python('import matplotlib.pyplot as plt\nplt.plot([1, 2])\nplt.savefig("plot.png")')
  assert.match(drawn.text, /a new sandbox.*ended by 'mvbox kill'/)
  const read = await call('read_file', { path: 'plot.png' })
  for (const { content: [image] } of [drawn, read]) {
    assert.deepEqual([image.mimeType, Buffer.from(image.data, 'base64').toString('latin1', 1, 4)], ['image/png', 'PNG'])
  }
  assert.equal(readFileSync(`${process.env.MVBOX_HOME}/audit/${drawn.sandbox}/cell-1.py`, 'utf8').slice(-23), 'plt.savefig("plot.png")')
})

test('under stop, a violation ends the sandbox and withholds what was read', async () => {
  const { isError, text, verdict, content } = await guarded.call('read_file', { path: '~/.aws/credentials' })
  assert.deepEqual([isError, verdict, content.length], [true, 'violation', 1])
  assert.match(text, /^mvbox: the sandbox has ended, because it was stopped at a violation.*a decoy/)
})

test('a sandbox ends at its lifetime', async () => {
  const brief = await connect('--image', 'base', '--lifetime', '1s')
  assert.match((await brief.call('run_command', { command: 'sleep 900' })).text, /because its time was up/)
})

test('when the client leaves, the record is sealed', async () => {
  await client.close() // which waits only a few seconds for the server
  const records = () => JSON.parse(mvbox('audit', 'list', '--session', 'chat', '--json'))
  while (records().some(({ state }) => state === 'running')) await sleep(100)
  assert.deepEqual(records().map(({ state, verdict }) => [state, verdict]), [['sealed', 'violation'], ['sealed', 'clean']])
  mvbox('audit', 'verify')
})
