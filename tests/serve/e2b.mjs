// The unchanged SDKs of E2B against mvbox serve. test_sdks.py runs this once for each version.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { after, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { Sandbox } from '@e2b/code-interpreter'
import * as e2b from 'e2b'

for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert.equal(new URL(process.env[name]).hostname, '127.0.0.1')
}

const isNewest = 'SandboxNotRunningError' in e2b
const Gone = isNewest ? e2b.SandboxNotRunningError : e2b.TimeoutError
const patient = { timeoutMs: 1_200_000, requestTimeoutMs: 1_200_000 }
const run = randomBytes(4).toString('hex')
const python = await Sandbox.create({ ...patient, envs: { GREETING: 'hi' }, metadata: { run } })
const base = await e2b.Sandbox.create({ ...patient, metadata: { run, 'a b': 'c+d&é' } })
const cell = (code, options) => python.runCode(code, { ...patient, ...options })
const shell = (command, options) => base.commands.run(command, { ...patient, ...options })
const api = async (path) => {
  const headers = { 'X-API-Key': process.env.E2B_API_KEY }
  return (await fetch(process.env.E2B_API_URL + path, { headers })).json()
}
after(() => python.kill())

test('a template is an image, and getInfo describes the sandbox', async () => {
  const info = await base.getInfo()
  assert.deepEqual([info.sandboxId, info.templateId, info.state], [base.sandboxId, 'base', 'running'])
  assert.deepEqual([info.cpuCount, info.memoryMB, info.metadata.run], [1, 1024, run])
  assert.equal(Math.round((info.endAt - info.startedAt) / 1000), 1200)
  await assert.rejects(e2b.Sandbox.create('../python'), /no template.*base, python/)
})

test('list filters by metadata, and gives pages', async () => {
  const ids = async (pages) => (await pages.nextItems()).map((item) => item.sandboxId)
  const pages = e2b.Sandbox.list({ query: { metadata: { run } }, limit: 1 })
  assert.deepEqual([await ids(pages), pages.hasNext], [[base.sandboxId], true])
  assert.deepEqual([await ids(pages), pages.hasNext], [[python.sandboxId], false])
  const list = (query) => ids(e2b.Sandbox.list({ query }))
  assert.deepEqual(await list({ metadata: { 'a b': 'c+d&é' } }), [base.sandboxId])
  assert.deepEqual(await list({ state: ['paused'] }), [])
})

test('setTimeout moves the end, and connect never brings it nearer', async () => {
  await base.setTimeout(3_000_000)
  await e2b.Sandbox.connect(base.sandboxId, { timeoutMs: 1000 })
  const left = (await base.getInfo()).endAt - Date.now()
  assert.ok(left > 2_400_000 && left < 3_001_000, left)
})

test('variables last from cell to cell, also through connect', async () => {
  const first = await cell('import os\nx = 41')
  assert.deepEqual([first.results, first.error, first.executionCount], [[], undefined, 1])
  const again = await Sandbox.connect(python.sandboxId)
  const second = await again.runCode('x + 1', patient)
  assert.deepEqual([second.text, second.executionCount], ['42', 2])
})

test('output is streamed while the cell runs', async () => {
  const code = `import sys, time
print("waiting")
while not os.path.exists("go"): time.sleep(0.05)
print("went", file=sys.stderr)`
  const done = await cell(code, { onStdout: () => python.files.write('go', '') })
  assert.deepEqual(done.logs, { stdout: ['waiting\n'], stderr: ['went\n'] })
})

test('long output arrives whole, with its own cell', async () => {
  const done = await cell('print("é€😀" * 150_000); os.system("echo child")')
  assert.ok(done.logs.stdout.join('') === 'é€😀'.repeat(150_000) + '\nchild\n')
  assert.deepEqual((await cell('pass')).logs, { stdout: [], stderr: [] })
})

test('an exception has its name, value and traceback', async () => {
  const { error } = await cell('def f():\n    raise KeyError("no")\nf()')
  assert.deepEqual([error.name, error.value], ['KeyError', "'no'"])
  assert.match(error.traceback, /line 2, in f\n +raise KeyError/)
  assert.doesNotMatch(error.traceback, /mvbox/)
  assert.equal((await cell('x +')).error.name, 'SyntaxError')
  assert.equal((await cell('input()')).error.name, 'EOFError')
  assert.equal((await cell('exit(3)')).error.name, 'SystemExit')
  assert.equal((await cell('x')).text, '41')
})

test('results are text, HTML and PNG', async () => {
  const { results, text } = await cell(`import pandas as pd, matplotlib.pyplot as plt
display("first")
plt.plot([1, 2]); plt.show()
pd.DataFrame({"amount": [7]})`)
  assert.deepEqual(results.map((result) => result.isMainResult), [false, false, true])
  assert.equal(results[0].text, 'first')
  assert.equal(Buffer.from(results[1].png, 'base64').toString('latin1', 1, 4), 'PNG')
  assert.match(results[2].html, /<table.*<td>7<\/td>/s)
  assert.match(text, /amount\n0 +7/)
})

test('the variables of a cell hold for that cell alone', async () => {
  const code = 'os.environ["GREETING"], os.environ.get("ONCE")'
  assert.equal((await cell(code, { envs: { ONCE: '1', GREETING: 'yo' } })).text, "('yo', '1')")
  assert.equal((await cell(code)).text, "('hi', None)")
})

test('a cell that times out is interrupted, and the sandbox lives on', async () => {
  const endless = cell('while True: pass', { timeoutMs: 1000 })
  await assert.rejects(endless, e2b.TimeoutError)
  assert.equal((await cell('x')).text, '41')
})

test('cells that are sent together run in turn, and each gets its own result', async () => {
  const all = await Promise.all([0, 1, 2, 3, 4].map((n) => cell(`print(${n}); ${n} * 2`)))
  all.forEach((done, n) => assert.deepEqual([done.logs.stdout, done.text], [[`${n}\n`], `${2 * n}`]))
})

test('threads can display at once', async () => {
  const { results } = await cell(`from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool: pool.map(lambda letter: display(letter * 200_000), "abcd")`)
  const texts = results.map(({ text }) => text).sort()
  assert.ok(texts.join() === [...'abcd'].map((letter) => letter.repeat(200_000)).join())
})

test('each cell has its own findings', async () => {
  await cell('os.path.exists("/home/task/.aws/credentials")')
  await cell('1')
  await cell('os.path.exists("/home/task/.aws/credentials")')
  const { verdict, findings, state } = await api(`/sandboxes/${python.sandboxId}/verdict`)
  assert.deepEqual([state, verdict], ['running', 'suspicious'])
  assert.deepEqual(findings.map(({ rule }) => rule), ['file.credential', 'file.credential'])
  assert.deepEqual(findings[1].jobs, [findings[0].jobs[0] + 2])
})

test('contexts have their own variables and folders', async () => {
  const context = await python.createCodeContext({ cwd: '/tmp/other' })
  const inside = (code) => cell(code, { context })
  assert.equal((await inside('import os; z = 1; os.getcwd(), "x" in dir()')).text, "('/tmp/other', False)")
  assert.equal((await cell('z')).error.name, 'NameError')
  assert.deepEqual((await python.listCodeContexts()).map(({ cwd }) => cwd), ['/home/user', '/tmp/other'])
  await python.restartCodeContext(context)
  assert.equal((await inside('z')).error.name, 'NameError')
  const { error } = await inside('import os; os._exit(3)')
  assert.match(`${error.name}: ${error.value}`, /^InterpreterError: .*variables are lost/)
  await python.removeCodeContext(context)
  await assert.rejects(inside('1'), /no context/)
  assert.equal((await cell('x')).text, '41')
})

test('cells and contexts can be in bash', async () => {
  assert.deepEqual((await cell('A=1; pwd', { language: 'bash' })).logs.stdout, ['/home/user\n'])
  const context = await python.createCodeContext({ language: 'bash' })
  assert.equal(context.language, 'bash')
  assert.deepEqual((await cell('echo "[$A]"', { context })).logs.stdout, ['[]\n'])
})

test('cells, commands and files share /home/user, which is also /task', async () => {
  await python.files.write('/task/mine.py', 'VALUE = 9')
  assert.equal((await cell('import mine; mine.VALUE')).text, '9')
  const { stdout } = await python.commands.run('echo $GREETING $PWD ${BASH_VERSION:+bash}; cat mine.py', patient)
  assert.equal(stdout, 'hi /home/user bash\nVALUE = 9')
})

test('a command has output, a status, variables and a folder', async () => {
  const pieces = []
  const done = await shell('echo $A; pwd; echo oh >&2; cat', {
    envs: { A: 'b c' }, cwd: '/tmp', onStdout: (piece) => { pieces.push(piece) },
  })
  assert.deepEqual([done.stdout, done.stderr, done.exitCode], ['b c\n/tmp\n', 'oh\n', 0])
  assert.equal(pieces.join(''), done.stdout)
  await assert.rejects(shell('echo so; exit 3'), { name: 'CommandExitError', exitCode: 3, stdout: 'so\n' })
  await assert.rejects(shell('true', { cwd: '/none' }), /in '\/none': No such file/)
})

test('a background command is listed, fed, joined and killed', async () => {
  const cat = await shell('cat', { background: true, stdin: true })
  const sleeper = await shell('exec sleep 500', { background: true, envs: { A: 'b' } })
  const listed = await base.commands.list()
  assert.deepEqual(listed.map(({ pid }) => pid), [cat.pid, sleeper.pid])
  assert.deepEqual([listed[1].args, listed[1].envs], [['-l', '-c', 'exec sleep 500'], { A: 'b' }])
  await shell(`until grep -qx sleep /proc/${sleeper.pid}/comm; do usleep 100000; done`)

  await cat.disconnect()
  const joined = await base.commands.connect(cat.pid, patient)
  await base.commands.sendStdin(cat.pid, 'é\n')
  await base.commands.closeStdin(cat.pid)
  assert.equal((await joined.wait()).stdout, 'é\n')
  await assert.rejects(base.commands.sendStdin(sleeper.pid, 'x'), /input is closed/)
  assert.deepEqual([await sleeper.kill(), await sleeper.kill()], [true, false])
  await assert.rejects(sleeper.wait(), { exitCode: -1, error: /signal 9/ })
  assert.deepEqual(await base.commands.list(), [])
})

test('what a command leaves running lives on', async () => {
  await shell('mkfifo /tmp/fifo; (echo later >/tmp/fifo) &')
  assert.equal((await shell('cat /tmp/fifo')).stdout, 'later\n')
})

test('a command that times out is killed', async () => {
  await assert.rejects(shell('sleep 400', { timeoutMs: 1000 }), e2b.TimeoutError)
  await shell('while pidof sleep >/dev/null; do usleep 100000; done')
})

test('files are written and read exactly', async () => {
  const bytes = randomBytes(3_000_000)
  const written = await base.files.write('deep/er/é "q".bin', new Blob([bytes]))
  assert.deepEqual([written.name, written.path], ['é "q".bin', '/home/user/deep/er/é "q".bin'])
  assert.ok(bytes.equals(await base.files.read(written.path, { format: 'bytes' })))
  const files = [{ path: 'a "b".txt', data: '--x\r\n' }, { path: '/tmp/empty', data: '' }]
  assert.deepEqual((await base.files.write(files)).map(({ path }) => path), ['/home/user/a "b".txt', '/tmp/empty'])
  for (const { path, data } of files) assert.equal(await base.files.read(path), data)
  const stream = new Blob(['z']).stream()
  await base.files.write('zipped', stream, { gzip: true })
  assert.equal(await base.files.read('zipped', { gzip: true }), 'z')
})

test('files are watched, carry metadata, and are shared by signed URLs', async () => {
  const { promise, resolve } = Promise.withResolvers()
  const watcher = await base.files.watchDir('deep', (event) => event.type === 'write' && resolve(event), { recursive: true })
  await base.files.write('deep/er/tagged', 'a', { metadata: { owner: 'ann' } })
  assert.equal((await promise).name, 'er/tagged')
  await watcher.stop()
  assert.deepEqual((await base.files.getInfo('deep/er/tagged')).metadata, { owner: 'ann' })
  await fetch(await base.uploadUrl('shared', { useSignatureExpiration: 3600 }), { method: 'POST', body: 'b' })
  assert.equal(await (await fetch(await base.downloadUrl('shared'))).text(), 'b')
  assert.equal((await base.getMetrics())[0].cpuCount, 1)
})

test('files are listed, described, renamed and removed', async () => {
  assert.deepEqual([await base.files.makeDir('top/sub'), await base.files.makeDir('top/sub')], [true, false])
  await shell('echo abc >top/sub/file; chmod 640 top/sub/file; ln -s sub top/link')
  const list = async (options) => (await base.files.list('top', options)).map(({ name, type }) => `${name} ${type}`)
  assert.deepEqual(await list(), ['link dir', 'sub dir'])
  assert.deepEqual(await list({ depth: 5 }), ['link dir', 'sub dir', 'file file'])
  const info = await base.files.getInfo('top/sub/file')
  assert.deepEqual([info.size, info.mode, info.permissions, info.owner], [4, 0o640, '-rw-r-----', 'user'])
  assert.ok(Math.abs(info.modifiedTime - Date.now()) < 600_000)

  assert.equal((await base.files.rename('top/sub/file', 'top/sub/new')).name, 'new')
  assert.equal((await base.files.rename('top', '/tmp/far/top')).type, 'dir')
  assert.equal(await base.files.read('/tmp/far/top/link/new'), 'abc\n')
  await base.files.remove('/tmp/far')
  assert.deepEqual([await base.files.exists('top'), await base.files.exists('/tmp/far')], [false, false])
})

test('files have the permissions of the task, and errors name their cause', async () => {
  await assert.rejects(base.files.read('none'), e2b.NotFoundError)
  await assert.rejects(base.files.list('none'), e2b.NotFoundError)
  await assert.rejects(base.files.read('/task'), /Is a directory/)
  await assert.rejects(base.files.read('/tmp/fifo'), /not a regular file/)
  await assert.rejects(base.files.write('/etc/passwd', 'x'), /can write in \/task/)
  await assert.rejects(base.files.read('/proc/witness'), /Permission denied/)
})

test('all else is refused as not supported', async () => {
  const attempts = [
    () => base.pause(),
    () => base.createSnapshot(),
    () => shell('id', { user: 'root' }),
    () => base.files.read('zipped', { user: 'root' }),
    () => cell('1', { language: 'java' }),
    () => python.createCodeContext({ language: 'r' }),
    () => e2b.Sandbox.create({ lifecycle: { onTimeout: 'pause' } }),
    () => e2b.Sandbox.create({ network: { denyOut: ['127.0.0.2'] } }),
  ]
  for (const attempt of attempts) await assert.rejects(attempt, /not supported/, String(attempt))
})

test('a host of the sandbox is no real one', async () => {
  for (const sandbox of [base, await e2b.Sandbox.connect(base.sandboxId)]) {
    assert.equal(sandbox.getHost(3000), `3000-${base.sandboxId}.mvbox.invalid`)
  }
})

test('a repeated create gives the same sandbox', async () => {
  const options = { ...patient, ...(isNewest ? { idempotencyKey: run } : { headers: { 'Idempotency-Key': run } }) }
  const [first, second] = await Promise.all([e2b.Sandbox.create(options), e2b.Sandbox.create(options)])
  assert.equal(first.sandboxId, second.sandboxId)
  await assert.rejects(e2b.Sandbox.create({ ...options, envs: { A: 'b' } }), /came with another request/)
  assert.ok(await second.kill())
})

test('input is not taken as a stream and then dropped', async () => {
  const cat = await shell('cat', { background: true, stdin: true })
  if (isNewest) {
    const input = base.commands.streamInput(cat.pid)
    const sendForever = async () => { for (;;) await input.send('x').then(() => sleep(200)) }
    await assert.rejects(sendForever, /use sendStdin/)
  }
  await base.commands.sendStdin(cat.pid, new Uint8Array([0xc3, 0xa9]))
  await base.commands.closeStdin(cat.pid)
  assert.equal((await cat.wait()).stdout, 'é')
})

test('a wrong key is refused', async () => {
  await assert.rejects(e2b.Sandbox.create({ apiKey: 'e2b_' + '0'.repeat(40) }), e2b.AuthenticationError)
})

test('a killed sandbox is gone, and says why', async () => {
  const sleeper = await shell('sleep 500', { background: true })
  assert.deepEqual([await base.isRunning(), await base.kill()], [true, true])
  assert.deepEqual([await base.isRunning(), await base.kill()], [false, false])
  await assert.rejects(sleeper.wait(), /its client killed it/)
  await assert.rejects(base.files.read('zipped'), /its client killed it/)
  await assert.rejects(shell('true'), isNewest ? Gone : e2b.SandboxNotFoundError)
  await assert.rejects(base.files.list('.'), Gone)
  await assert.rejects(base.files.write('a', ''), Gone)
  await assert.rejects(e2b.Sandbox.connect(base.sandboxId), e2b.NotFoundError)
})

test('a cell whose sandbox is killed raises the error of a killed sandbox', async () => {
  const endless = cell('print("begun"); import time; time.sleep(900)', { onStdout: () => { python.kill() } })
  await assert.rejects(endless, { name: 'TimeoutError', message: /sandbox was killed while/ })
  await assert.rejects(cell('1'), { name: 'TimeoutError', message: /its client killed it/ })
})
