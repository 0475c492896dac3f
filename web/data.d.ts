// What the page finds, as JSON, in <script type="application/json" id="profile-data">.
// src/html writes it. Every index is in range. Every string is text, never markup.

/** Little-endian numbers, in the narrowest of these types that holds them all. */
interface Packed {
    type: "u8" | "u16" | "u32" | "f64";
    base64: string;
}

interface PageData {
    version: string;
    /** The recording's file name, or "BEFORE vs AFTER". */
    title: string;
    /** The flags that chose the samples, as they could be typed again. */
    filters: string;
    /** One, or for a diff all of both sides. */
    recordings: RecordingData[];
    diff: DiffData | null;
}

/** A recording, with the command's filters applied. */
interface RecordingData {
    path: string;
    /** What the weights count. Only samples have meaningful times. */
    unit: "samples" | "instructions" | "calls" | "nanoseconds";
    /** The header of `qprof report`. An empty topic continues the one before. */
    header: { topic: string; text: string; caution: boolean }[];
    warnings: string[];
    /** Advice on code without names. */
    hints: string[];
    /** Why no sample is selected; null if some are. */
    whyEmpty: string | null;
    /** The weight that passed the filters: what shares are of. */
    selected: number;
    /** The times that the samples cover, in microseconds: from included, to not. */
    fromUs: number;
    toUs: number;
    /** Samples a second on each vCPU. */
    rate: number;
    /** The indices of the vCPUs that have samples here, rising. */
    cpus: number[];
    marks: { timeUs: number; name: string }[];
    /** The guest's lines, in order. */
    console: { timeUs: number; text: string }[];
    /** Whose time the weights are: the vCPUs', the threads' waits, or their waits and runs. */
    weighing: "on-cpu" | "off-cpu" | "wall";
    /** Whether --inline was given. Without it no frame is inlined. */
    inlines: boolean;
    images: string[];
    files: string[];
    functions: FunctionData[];
    frames: FramesData;
    /** Those that have selected samples, or spans. null if the recording does not tell them apart. */
    tasks: { processes: TaskData[]; threads: (TaskData & { process: number })[] } | null;
    chart: ChartData;
    samples: SamplesData;
    /** Of the hottest functions. None in a diff. */
    annotations: AnnotationData[];
}

/** Only functions that some frame has. Two may share a name, but not a label. */
interface FunctionData {
    /** In full, as in `report --json`. A diff matches functions by it. */
    name: string;
    /** As tables show it. */
    label: string;
    /** The other names of its code, if it has any. */
    aliases?: string[];
    /** Indices into `images` and `files`. */
    image: number | null;
    file: number | null;
    /** [user], [firmware], [unknown], [cut], [idle] or a group. */
    bucket: boolean;
    /** The process or thread that --group puts at the root of stacks. */
    group?: true;
    /** Most of its own samples were taken where drift gathers them, so its share is too high. */
    drift: boolean;
}

/**
 * The tree of stacks, one column a field. Frame 0 is the root: it has no function (the column
 * holds 0) and is never shown. There is a frame for each call site, so siblings may share a
 * function, and views merge them.
 */
interface FramesData {
    count: number;
    /** Always a lower index. */
    caller: Packed;
    /** An index into `functions`. */
    func: Packed;
    /** 1 user mode, 2 inlined into its caller, 4 [cut], 8 [idle]. Else kernel, or a group. */
    flags: Packed;
    /** An index into `files`, plus one; 0 if unknown. */
    file: Packed;
    /** 0 if unknown. */
    line: Packed;
    /** A number for its place in the code, for annotations; 0 for the root, [cut] and [idle]. */
    location: Packed;
}

/** A process or a thread. A thread's `process` is an index into `processes`. */
interface TaskData {
    /** A diff matches tasks by it. */
    name: string;
    /** As in "ls#2", if no id tells it from others of its name; for a thread, in its process. */
    numbered?: string;
    /** The guest's own, in decimal. */
    id?: string;
    /** [kernel], [interrupts], [idle] or [unknown]. */
    bucket?: true;
}

/** What is known exactly over time, one column a field. By their starts, the longest first. */
interface ChartData {
    /** How long a sample of weight 1 lasts; 0 if the samples have no place in time. */
    nsPerWeight: number;
    texts: string[];
    count: number;
    /** From the start of the one before, or for the first from that of the recording. */
    gapNs: Packed;
    ns: Packed;
    /** 0 a thread's run, 1 and 2 its wait when blocked or preempted, 3 a trap, 4 a traced call. */
    kind: Packed;
    cpu: Packed;
    /** As for a sample. */
    thread: Packed;
    /** Indices into `texts`. The detail is a stack, or empty. */
    name: Packed;
    detail: Packed;
}

/**
 * Sorted by time. Holds all within -C and --time, idle ones too, but none of a parked vCPU. Beyond a
 * million, an entry is a bundle of like samples with the sum of their weights, and a warning says so.
 */
interface SamplesData {
    count: number;
    /** Microseconds since the start of sampling. */
    timeUs: Packed;
    cpu: Packed;
    /** 0 kernel, 1 user, 2 idle, 3 stuck (counts as kernel). */
    kind: Packed;
    /** The innermost frame. 0 if the filters leave the sample out: it is for the timeline only. */
    frame: Packed;
    /** null if every weight is 1. */
    weight: Packed | null;
    /** An index into `tasks.threads`, plus one; 0 where `frame` is. null where `tasks` is. */
    thread: Packed | null;
    /** How often the function of its frame was called; null unless calls were recorded. */
    calls: Packed | null;
}

/**
 * A function's source and instructions. The weights are those of the whole selection. To count a
 * range again, take each stack with its weight, and walk its frames from the innermost:
 *  - A frame whose location is in `places` is this function's. If it is inlined and its caller has
 *    the same location, the two count as one.
 *  - Its row, and that row's chain of parents, get the weight: under `self` if it is the stack's
 *    innermost frame, else under `calls`. So does the `lineIndex` of each of these rows.
 *  - A stack counts once in each row's and line's `self`, once in its `calls`, and once in `total`.
 */
interface AnnotationData {
    /** An index into `functions`. */
    func: number;
    self: number;
    total: number;
    warnings: string[];
    /** How to read the weights. */
    note: string | null;
    /** By address, source and instructions interleaved. */
    rows: AnnotationRowData[];
    /** By file and line, each with all of its instructions. */
    lines: { file: number; line: number; text: string | null; self: number; calls: number }[];
    /** Pairs of a frame's location and the index of its instruction's row. */
    places: [number, number][];
}

interface AnnotationRowData {
    kind: "heading" | "gap" | "inlined" | "source" | "instruction";
    /** Of inlining; 0 in the function's own body. */
    depth: number;
    /** A function's name, a source line or disassembly; null if it is not known. */
    text: string | null;
    /** An index into `files`. */
    file: number | null;
    line: number;
    /** Of an instruction, such as "0xffffffff81000000". */
    address: string | null;
    self: number;
    calls: number;
    /** The index of the row that heads this one. */
    parent: number | null;
    /** Of a source row: its index in `lines`. */
    lineIndex: number | null;
}

interface DiffData {
    /** Indices into `recordings`. A side's shares are of the sum of its `selected`. */
    before: number[];
    after: number[];
    /** The lines with which `qprof diff` gives the result. Each begins with its topic. */
    headline: string;
    /** The same as `qprof diff --json` prints; see docs/reference/json.md. */
    result: DiffResult;
}

type DiffVerdict = "same" | "faster" | "slower";

interface DiffAmounts {
    before_instructions?: number;
    after_instructions?: number;
    before_seconds?: number;
    after_seconds?: number;
}

/** What was gained or lost, as a part of the whole before, with its interval. */
interface DiffChange {
    change: number;
    change_low: number;
    change_high: number;
    verdict: DiffVerdict;
}

interface DiffMeasure extends DiffAmounts, DiffChange {
    /** Shares, from 0 to 1. */
    before: number;
    after: number;
    /** The interval of after - before. */
    low: number;
    high: number;
    /** Only for a likely change that is not proven: how many recordings a side should tell. */
    recordings_needed?: number;
}

interface DiffSide {
    recordings: number;
    samples: number;
    /** The part of the time that the host took, which is left out. */
    stolen: number;
}

interface DiffResult {
    event: "time" | "instructions";
    before: DiffSide;
    after: DiffSide;
    workload: (DiffAmounts & Partial<DiffChange>) | null;
    /** What the shares of unchanged functions were multiplied by. */
    scale: number;
    saved: number;
    gained: number;
    regression: number;
    warnings: string[];
    /** Changed ones first. The measure itself is of self time. */
    functions: (DiffMeasure & { name: string; total: DiffMeasure })[];
}
