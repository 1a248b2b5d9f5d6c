"""Members named against CPU time: voxsieve's budgets as a curve, and the peers as points.

python benchmarks/frontier.py SPEECH --campplus ONNX --peer-python PYTHON --plot docs/figures/frontier.svg

It takes the first 35 speakers of `books`, in households of five, with CAM++ as the galleries' large model.
Times are the mean over members' clips. The peers are scored as in peer_accuracy.py, and their times leave
out the search of the gallery. Resemblyzer's threshold need only hold on the two sets that are plotted.
"""

import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import peer_accuracy
import sets
from large_model import remembering
from peers import EMBEDDERS, open_peers
from voxsieve import Gallery, model_file
from voxsieve.audio.samples import to_mono
from voxsieve.errors import OptionError
from voxsieve.gallery.large_model import LargeModel
from voxsieve.storage import export
from voxsieve_train.bulk import enrol

SPEAKERS = 35
PANELS = {"books": "4 s, near the microphone", "rooms": "4 s, from across a room"}
BUDGETS_MS = (0.5, 0.7, 1, 1.5, 3, 45, 70, None)
LABELS = {"sherpa-onnx": "CAM++ on sherpa-onnx", "resemblyzer": "Resemblyzer"}
Point = tuple[float, float, float]  # CPU ms, named and strangers in percent.


def ours(args, folder: Path) -> dict[str, dict[float | None, Point]]:
    content, large = model_file.content_of(args.model), LargeModel.of_file(args.campplus)
    names = sorted(sets.by_speaker(args.speech, "books", "enroll"))[:SPEAKERS]
    clips = [clip for clip in sets.clips(args.speech, "books", "enroll") if clip.speaker in names]
    with remembering(args.cache):
        speakers = list(enrol(model_file.load(args.model), clips, 1, large))
    found = defaultdict(lambda: defaultdict(list))
    for home in range(len(speakers) // 5):
        members = speakers[5 * home :][:5]
        export.write(folder / f"{home}", content, members, large=large.fields())
        with Gallery(folder / f"{home}.vox", create=True, model=content) as gallery:
            gallery.import_from(folder / f"{home}")
            for budget_ms in BUDGETS_MS:
                try:
                    gallery.warm(budget_ms=budget_ms)
                except OptionError:  # Below this machine's floor.
                    continue
                for name in PANELS:
                    probes = [
                        clip for clip in sets.clips(args.speech, name, "probe") if clip.speaker in names
                    ]
                    own, figures = (
                        [clip for clip in probes if clip.speaker in gallery],
                        found[name, budget_ms],
                    )
                    for clip in own:
                        start = time.thread_time()
                        figures[1].append(
                            100 * (gallery.identify(clip.read(), budget_ms=budget_ms).name == clip.speaker)
                        )
                        figures[0].append(1000 * (time.thread_time() - start))
                    for clip in [clip for clip in probes if clip not in own][home :: len(speakers) // 5]:
                        figures[2].append(100 * bool(gallery.identify(clip.read(), budget_ms=budget_ms)))
    curves = defaultdict(dict)
    for (name, budget_ms), figures in found.items():
        curves[name][budget_ms] = tuple(float(np.mean(figures[kind])) for kind in range(3))
    return curves


def theirs(args) -> dict[str, dict[str, Point]]:
    points = defaultdict(dict)
    with open_peers(args, EMBEDDERS) as peers:
        for peer in peers.values():
            trials = peer_accuracy.scorer(peer, args.speech, args.cache, SPEAKERS)
            if peer.name == "resemblyzer":
                threshold = peer_accuracy.threshold_of(map(trials, PANELS))
            else:
                whole = peer_accuracy.scorer(peer, args.speech, args.cache)
                threshold = peer_accuracy.threshold_of(map(whole, peer_accuracy.SETS))
            for name in PANELS:
                cpu_ms = np.mean(
                    [peer.cpu_ms(to_mono(c.read())) for c in sets.clips(args.speech, name, "probe")[:20]]
                )
                shares = (100 * float(np.mean(side > threshold)) for side in trials(name).households())
                points[name][LABELS[peer.name]] = float(cpu_ms), *shares
    return points


def draw(path: Path, curves: dict, points: dict) -> None:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "voxsieve"}):
        figure = Figure((8.4, 3.4), layout="constrained")
        for axes, (name, title) in zip(figure.subplots(1, 2, sharey=True), PANELS.items(), strict=True):
            every = np.array(list(curves[name].values()))
            small = every[every[:, 0] < 3]
            axes.plot(
                *every[len(small) - 1 :, :2].T,
                "o--",
                color="#0072b2",
                mfc="white",
                label="with CAM++ on close calls",
            )
            axes.plot(*small[:, :2].T, "o-", color="#0072b2", label="voxsieve, by its budget")
            for (label, point), style in zip(
                points[name].items(), (("s", "#d55e00"), ("^", "#009e73")), strict=False
            ):
                axes.plot(*point[:2], style[0], color=style[1], markersize=8, label=label, clip_on=False)
            axes.set(title=title, xscale="log", xlabel="Mean CPU time of a query, ms", ylim=(0, 100))
            axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.25)
        figure.axes[0].set_ylabel("Members named, %")
        handles, labels = figure.axes[0].get_legend_handles_labels()
        order = [1, 0, *range(2, len(labels))]
        figure.legend(
            [handles[i] for i in order],
            [labels[i] for i in order],
            loc="outside lower center",
            ncols=4,
            frameon=False,
            fontsize="small",
        )
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main() -> None:
    peer_accuracy.add_options(parser := sets.parser(__doc__))
    parser.add_argument("--plot", type=Path, metavar="SVG")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        curves, points = ours(args, Path(folder)), theirs(args)
    sets.header("CPU ms / named, % / strangers, %", list(PANELS))
    for source in (curves, points):
        for key in source["books"]:
            label = key if isinstance(key, str) else f"a budget of {key} ms" if key else "no budget"
            sets.row(label, [" / ".join(f"{value:.1f}" for value in source[name][key]) for name in PANELS])
    if args.plot:
        draw(args.plot, curves, points)


if __name__ == "__main__":
    main()
