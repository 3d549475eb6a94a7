//! The field numbers and enum values of Perfetto's messages, for both reading and writing.

macro_rules! messages {
    ($($message:ident { $($field:ident = $number:literal),* $(,)? })*) => {$(
        pub mod $message { $(pub const $field: u32 = $number;)* }
    )*};
}

messages! {
    trace { PACKET = 1 }
    packet {
        FTRACE_EVENTS = 1, PROCESS_TREE = 2, CLOCK_SNAPSHOT = 6, SYS_STATS = 7,
        TIMESTAMP = 8, PROCESS_STATS = 9, SEQUENCE_ID = 10, TRACK_EVENT = 11, INTERNED_DATA = 12, SEQUENCE_FLAGS = 13,
        TRACE_CONFIG = 33, FTRACE_STATS = 34, TRACE_STATS = 35, SYNC_MARKER = 36, BATTERY = 38, ANDROID_LOG = 39,
        POWER_RAILS = 40, STATE_CLEARED = 41, PREVIOUS_DROPPED = 42, PROCESS_DESCRIPTOR = 43, THREAD_DESCRIPTOR = 44,
        SYSTEM_INFO = 45, TRIGGER = 46, DEFLATED_PACKETS = 50, GPU_COUNTER = 52, GPU_RENDER_STAGE = 53,
        STREAMING_PROFILE = 54, GRAPHICS_FRAME = 57, CLOCK_ID = 58, DEFAULTS = 59, TRACK_DESCRIPTOR = 60,
        MODULE_SYMBOLS = 61, VULKAN_MEMORY = 62, GPU_LOG = 63, DEOBFUSCATION = 64, VULKAN_API = 65, PERF_SAMPLE = 66,
        SERVICE_EVENT = 69, GPU_MEMORY_TOTAL = 71, EXTENSION_DESCRIPTOR = 72, FRAME_TIMELINE = 76,
        TRACE_UUID = 89, MACHINE_ID = 98, ZSTD_PACKETS = 133,
    }
    chrome_events { METADATA = 2 }
    sequence_flag { STATE_CLEARED = 1, NEEDS_STATE = 2 }
    defaults { TRACK_EVENT = 11, PERF_SAMPLE = 12, CLOCK_ID = 58 }
    clock_snapshot { CLOCKS = 1, PRIMARY = 2 }
    clock { ID = 1, TIMESTAMP = 2, IS_INCREMENTAL = 3, UNIT_NANOS = 4 }
    clock_id { REALTIME = 1, MONOTONIC = 3, MONOTONIC_RAW = 5, BOOTTIME = 6 }

    // The tables of InternedData. Every entry has an `IID`, and most have `TEXT`.
    interned {
        CATEGORIES = 1, EVENT_NAMES = 2, ANNOTATION_NAMES = 3, SOURCE_LOCATIONS = 4, FUNCTION_NAMES = 5, FRAMES = 6,
        CALLSTACKS = 7, BUILD_IDS = 16, MAPPING_PATHS = 17, SOURCE_PATHS = 18, MAPPINGS = 19, LOG_BODIES = 20,
        GRAPHICS_CONTEXTS = 23, GPU_SPECIFICATIONS = 24, KERNEL_SYMBOLS = 26,
        ANNOTATION_STRINGS = 29, GPU_COUNTER_DESCRIPTORS = 47,
    }
    entry { IID = 1, TEXT = 2 }

    perf_defaults { TIMEBASE = 1, FOLLOWERS = 4 }
    timebase { PERIOD = 1, FREQUENCY = 2, TRACEPOINT = 3, COUNTER = 4, RAW_EVENT = 5, POLL_PERIOD = 6, NAME = 10 }
    follower { COUNTER = 1, TRACEPOINT = 2, RAW_EVENT = 3, NAME = 4 }
    perf_counter { CPU_CLOCK = 1, TASK_CLOCK = 3 }
    tracepoint { NAME = 1 }
    raw_event { TYPE = 1, CONFIG = 2 }
    perf_sample {
        CPU = 1, PID = 2, TID = 3, CALLSTACK = 4, CPU_MODE = 5, TIMEBASE_COUNT = 6, FOLLOWER_COUNTS = 7,
        UNWIND_ERROR = 16, RECORDS_LOST = 17, SKIP_REASON = 18, PRODUCER_EVENT = 19,
    }
    cpu_mode { KERNEL = 1, USER = 2 }
    unwind_error { UNKNOWN = 0, NONE = 1 }
    skip_reason { QUEUE_FULL = 3, OUT_OF_SCOPE = 4 }
    streaming_profile { CALLSTACKS = 1, DELTAS_US = 2 }
    callstack { FRAMES = 2 }
    frame { FUNCTION_NAME = 2, MAPPING = 3, REL_PC = 4, SOURCE_PATH = 5, LINE = 6 }
    mapping { BUILD_ID = 2, START = 4, END = 5, LOAD_BIAS = 6, PATH_PARTS = 7, EXACT_OFFSET = 8 }
    module_symbols { PATH = 1, BUILD_ID = 2, ADDRESSES = 3 }
    address_symbols { ADDRESS = 1, LINES = 2 }
    line { FUNCTION = 1, FILE = 2, NUMBER = 3 }
    deobfuscation { PACKAGE = 1, CLASSES = 3 }
    class { OBFUSCATED = 1, ORIGINAL = 2, FIELDS = 3, METHODS = 4 }
    member { OBFUSCATED = 1, ORIGINAL = 2, FIRST_LINE = 3, LAST_LINE = 4, FIRST_SOURCE_LINE = 5, LAST_SOURCE_LINE = 6 }

    process_tree { PROCESSES = 1, THREADS = 2 }
    tree_process { PID = 1, PPID = 2, CMDLINE = 3, UID = 5, START = 7 }
    tree_thread { TID = 1, NAME = 2, TGID = 3 }
    process_stats { PROCESSES = 1 }
    process_memory { PID = 1, OOM_SCORE_ADJ = 10, USER_NANOS = 21, KERNEL_NANOS = 22 }
    sys_stats {
        MEMINFO = 1, VMSTAT = 2, CPU_TIMES = 3, FORKS = 4, IRQS = 5, SOFTIRQS = 7, DEVFREQ = 10, CPU_KHZ = 11,
        DISKS = 13, PRESSURE = 14, THERMAL = 15, GPU_MHZ = 17,
    }
    pair { KEY = 1, VALUE = 2 }
    battery { CHARGE_UAH = 1, PERCENT = 2, CURRENT_UA = 3, AVERAGE_UA = 4, NAME = 5, ENERGY_UWH = 6, VOLTAGE_UV = 7 }
    power_rails { DESCRIPTORS = 1, ENERGY = 2 }
    rail { INDEX = 1, NAME = 2 }
    rail_energy { INDEX = 1, TIME_MS = 2, ENERGY_UWS = 3 }
    system_info { UTSNAME = 1, FINGERPRINT = 2, SERVICE_VERSION = 4, CPUS = 8, SOC = 9 }
    utsname { SYSTEM = 1, RELEASE = 3, MACHINE = 4 }
    trigger { NAME = 1 }
    trace_stats { BUFFERS = 1, FINAL_FLUSH = 15 }
    flush_outcome { FAILED = 2 }
    buffer_stats {
        CHUNKS_OVERWRITTEN = 3, PATCHES_FAILED = 6, ABI_VIOLATIONS = 9, CHUNKS_DISCARDED = 18, WRITER_LOSS = 19,
    }
    ftrace_stats { PHASE = 1, CPUS = 2, ATRACE_ERRORS = 5, UNKNOWN_EVENTS = 6, FAILED_EVENTS = 7 }
    ftrace_phase { START = 1, END = 2 }
    ftrace_cpu_stats { CPU = 1, OVERRUN = 3, COMMIT_OVERRUN = 4, DROPPED = 8 }

    bundle {
        CPU = 1, EVENTS = 2, LOST_EVENTS = 3, COMPACT_SCHED = 4, CLOCK = 5, FTRACE_TIME = 6, BOOT_TIME = 7, ERRORS = 8,
        LAST_READ_TIME = 9, PREVIOUS_END = 10, DESCRIPTORS = 11,
    }
    ftrace_clock { BOOTTIME = 0, MONOTONIC_RAW = 4 }
    ftrace_event { TIMESTAMP = 1, PID = 2, COMMON_FLAGS = 5, GENERIC = 327 }
    generic_event { NAME = 1, FIELDS = 2 }
    generic_field { NAME = 1, TEXT = 3, INT = 4, UINT = 5 }
    event_descriptor { FIELD_ID = 1, DESCRIPTOR = 2 }
    descriptor_proto { NAME = 1, FIELDS = 2 }
    field_proto { NAME = 1, NUMBER = 3, TYPE = 5 }
    field_type { INT64 = 3, INT32 = 5, STRING = 9, BYTES = 12 }
    compact {
        SWITCH_TIME = 1, PREV_STATE = 2, NEXT_PID = 3, NEXT_PRIO = 4, COMMS = 5, NEXT_COMM = 6, WAKING_TIME = 7,
        WAKING_PID = 8, TARGET_CPU = 9, WAKING_PRIO = 10, WAKING_COMM = 11, WAKING_FLAGS = 12,
    }

    track_descriptor {
        UUID = 1, NAME = 2, PROCESS = 3, THREAD = 4, PARENT = 5, COUNTER = 8, STATIC_NAME = 10, ATRACE_NAME = 13,
    }
    process_descriptor { PID = 1, CMDLINE = 2, NAME = 6 }
    thread_descriptor { PID = 1, TID = 2, NAME = 5, REFERENCE_US = 6 }
    counter_descriptor { TYPE = 1, UNIT = 3, MULTIPLIER = 4, IS_INCREMENTAL = 5, UNIT_NAME = 6 }
    counter_type { THREAD_TIME = 1, THREAD_INSTRUCTIONS = 2 }
    counter_unit { NANOSECONDS = 1, BYTES = 3 }
    track_event {
        DELTA_US = 1, CATEGORY_IIDS = 3, ANNOTATIONS = 4, TASK_EXECUTION = 5, LEGACY = 6,
        TYPE = 9, NAME_IID = 10, TRACK = 11, EXTRA_VALUES = 12, ABSOLUTE_US = 16, LOG_MESSAGE = 21,
        CATEGORIES = 22, NAME = 23, VALUE = 30, EXTRA_TRACKS = 31, SOURCE_LOCATION = 33, SOURCE_LOCATION_IID = 34,
        OLD_FLOWS = 36, OLD_ENDING_FLOWS = 42, DOUBLE_VALUE = 44, EXTRA_DOUBLE_TRACKS = 45, EXTRA_DOUBLE_VALUES = 46,
        FLOWS = 47, ENDING_FLOWS = 48,
    }
    event_type { BEGIN = 1, END = 2, INSTANT = 3, COUNTER = 4 }
    legacy_event {
        NAME_IID = 1, PHASE = 2, DURATION_US = 3, UNSCOPED_ID = 6, ID_SCOPE = 7, BIND_ID = 8, LOCAL_ID = 10,
        GLOBAL_ID = 11, BIND_TO_ENCLOSING = 12, FLOW_DIRECTION = 13, INSTANT_SCOPE = 14, PID = 18, TID = 19,
    }
    flow_direction { OUT = 2 }
    instant_scope { GLOBAL = 1, PROCESS = 2 }
    annotation {
        NAME_IID = 1, BOOL = 2, UINT = 3, INT = 4, DOUBLE = 5, TEXT = 6, POINTER = 7, NESTED = 8, JSON = 9, NAME = 10,
        ENTRIES = 11, ITEMS = 12, TEXT_IID = 17,
    }
    nested_value { KEYS = 2, ENTRIES = 3, ITEMS = 4, INT = 5, DOUBLE = 6, BOOL = 7, TEXT = 8 }
    source_location { FILE = 2, FUNCTION = 3, LINE = 4 }
    task_execution { POSTED_FROM = 1 }
    log_message { SOURCE_LOCATION = 1, BODY = 2 }

    android_log { EVENTS = 1, STATS = 2 }
    log_event { PID = 2, TID = 3, TIMESTAMP = 5, TAG = 6, PRIORITY = 7, MESSAGE = 8, ARGS = 9 }
    log_arg { NAME = 1, INT = 2, FLOAT = 3, TEXT = 4 }
    log_stats { FAILED = 2 }
    gpu_log { SEVERITY = 1, TAG = 2, MESSAGE = 3 }

    render_stage {
        EVENT_ID = 1, DURATION = 2, QUEUE_INDEX = 3, STAGE_INDEX = 4, CONTEXT = 5, EXTRA_DATA = 6, SPECIFICATIONS = 7,
        RENDER_TARGET = 8, RENDER_PASS = 9, SUBMISSION = 10, GPU = 11, COMMAND_BUFFER = 12, QUEUE_IID = 13,
        STAGE_IID = 14, NAME = 17, NAME_IID = 20,
    }
    stage_specifications { CONTEXT = 1, QUEUES = 2, STAGES = 3 }
    stage_description { NAME = 1 }
    graphics_context { ID = 1, PID = 2 }
    gpu_counter_event { DESCRIPTOR = 1, COUNTERS = 2, GPU = 3, DESCRIPTOR_IID = 4 }
    interned_gpu_counters { DESCRIPTOR = 2, GPU = 3 }
    gpu_counter_descriptor { SPECS = 1 }
    gpu_counter_spec { ID = 1, NAME = 2, NUMERATOR = 7, DENOMINATOR = 8, DIRECTION = 11 }
    value_direction { BACK = 1 }
    gpu_counter { ID = 1, INT = 2, DOUBLE = 3 }
    gpu_memory { GPU = 1, PID = 2, SIZE = 3 }
    vulkan_memory {
        SOURCE = 1, OPERATION = 2, TIMESTAMP = 3, PID = 4, SIZE = 6, SCOPE = 8,
        MEMORY_TYPE = 18,
    }
    vulkan_source { DRIVER = 1, DEVICE_MEMORY = 3, BUFFER = 4, IMAGE = 5 }
    vulkan_operation { CREATE = 1, DESTROY = 2, BIND = 3, DESTROY_BOUND = 4 }
    vulkan_api { OBJECT_NAME = 1, QUEUE_SUBMIT = 2 }
    vulkan_name { OBJECT = 4, NAME = 5 }
    queue_submit { DURATION = 1, PID = 2, TID = 3, QUEUE = 4, COMMAND_BUFFERS = 5, SUBMISSION = 6 }
    graphics_frame { BUFFER_EVENT = 1 }
    buffer_event { FRAME = 1, TYPE = 2, LAYER = 3, DURATION = 4, BUFFER = 5 }
    frame_timeline { EXPECTED_DISPLAY = 1, ACTUAL_DISPLAY = 2, EXPECTED_SURFACE = 3, ACTUAL_SURFACE = 4, END = 5 }
    display_frame { COOKIE = 1, TOKEN = 2, PID = 3, PRESENT = 4, ON_TIME = 5, GPU_COMPOSITION = 6, JANK = 7 }
    surface_frame {
        COOKIE = 1, TOKEN = 2, DISPLAY_TOKEN = 3, PID = 4, LAYER = 5, PRESENT = 6, ON_TIME = 7, GPU_COMPOSITION = 8,
        JANK = 9,
    }
    frame_end { COOKIE = 1 }
}
