"""profile.py model:precision:batch[:option=value...] ... ; prints each kernel's share (end to end)."""
import sys, re, json, tempfile, collections, numpy as np, torch
from pathlib import Path
from bench import models, cuda as bc, cuda_decoding as cd
from tools import gpu, native
from torch.profiler import profile, ProfilerActivity
torch.zeros(1, device='cuda')
env = gpu.Env(native.BUILD); memory = gpu.Allocator(env, gpu.DEVICE)
def trace(run, title, n=5):
    ms = bc.median_ms(run, 0.08)
    with profile(activities=[ProfilerActivity.CUDA]) as p:
        for _ in range(n): run()
    with tempfile.NamedTemporaryFile(suffix='.json') as f:
        p.export_chrome_trace(f.name); ev = json.load(open(f.name))['traceEvents']
    ks = sorted((e for e in ev if e.get('cat') in ('kernel','gpu_memcpy','gpu_memset')), key=lambda e: e['ts']+e['dur'])
    per = len(ks)//n; ks = ks[-per*(n-1):]
    ends = np.array([e['ts']+e['dur'] for e in ks]).reshape(n-1, per)
    first = np.array([e['dur'] for e in ks]).reshape(n-1, per)[:, :1]
    d = np.median(np.hstack([first, np.diff(ends)]), 0)
    print(f'## {title} wall {1e3*ms:.1f} us, gpu {d.sum():.1f} us, {per} kernels')
    for e, t in zip(ks, d): print(f"{t:8.2f} {e['dur']:8.2f} {e['name'].replace('linnet_','')[:70]} {e['args'].get('grid',[0])[0]} {e['args'].get('shared memory',0)//1024}K")
    sys.stdout.flush()
for spec in sys.argv[1:]:
  try:
    name, precision, batch, *rest = spec.split(':')
    if name == 'llama':
        ids = np.random.default_rng(0).integers(0, 1000, (1, int(batch) + cd.TOKENS))
        steps, _ = cd.linnet_steps(env, int(precision), ids)
        trace(steps[0], spec + ' prompt'); trace(steps[1], spec + ' token'); continue
    chosen = dict(r.split('=') for r in rest)
    if precision != 'fp32': chosen[precision] = 1
    s = gpu.Session(env, models.path_of(name), **chosen)
    for b in batch.split(','):
        feeds = models.feeds(name, int(b), padded=True)
        (like,) = s.run(feeds)
        trace(s.bind({k: memory.copy_of(x) for k, x in feeds.items()}, [memory.like(like)]), f'{spec} b{b}')
  except Exception as e: print('## FAILED', spec, repr(e)[:300])
