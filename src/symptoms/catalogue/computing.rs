//! Errors while computing.

use crate::check_id::CheckId::*;
use crate::symptoms::kind::{MessageKind, kind};

#[rustfmt::skip]
pub const KINDS: &[MessageKind] = &[
    kind("ecc", "The GPU's memory returned an error that could not be corrected.")
        .says("uncorrectable ecc error|ecc_uncorrectable|eccuncorrectable")
        .codes(&[214])
        .proves(&[EccUncorrectable, ResetRequired, MemoryRemapFailed, XidLogged])
        .advice("Reset the GPU. If it recurs, have the card replaced."),
    kind("nvlink", "A transfer over NVLink failed.")
        .says("uncorrectable nvlink error|nvlink_uncorrectable|nvlinkuncorrectable|cudaerrorcontained|\
            peer gpu memory over nvlink|: sxid (")
        .codes(&[220, 226])
        .suggests(&[NvlinkDown, LinkErrors, XidLogged, FabricNotReady])
        .guess("An NVLink has probably failed.")
        .advice("Run `gpucheck health` on that node, and reset its GPUs."),
    kind("no-peer-access", "The program wants direct access between GPUs that lack it.")
        .says("peer access is not supported|peer_access_unsupported|peeraccessunsupported|\
            peer mapping resources exhausted|too_many_peers|toomanypeers")
        .codes(&[217, 711])
        .proves(&[FeatureUnavailable, PeerCopyFailed])
        .advice("Set NCCL_P2P_DISABLE=1, or for vLLM pass `--disable-custom-all-reduce`."),
    kind("iommu-fault", "The IOMMU blocked a GPU's transfer.")
        .says("io_page_fault|dmar: [dma ")
        .suggests(&[PeerCopyFailed])
        .guess("The IOMMU is probably blocking copies between GPUs.")
        .advice("Boot with `iommu=pt`, or turn ACS off."),
    kind("cache-too-small", "After the model's weights, too little GPU memory is left for its context.")
        .says("no available memory for the cache blocks|that can be stored in kv cache|\
            larger than the available kv cache memory|left no memory for the kv cache|\
            not enough gpu memory available|not enough memory. please try to increase --mem-fraction|\
            not enough memory to handle|some modules are dispatched on the cpu or the disk")
        .proves(&[ProgramOutOfMemory, GpuMemoryHeld])
        .advice("Lower `--max-model-len`, raise `--gpu-memory-utilization`, or use a smaller or quantised model."),
    kind("memory-taken", "Less GPU memory is free at the start than the program wants to claim.")
        .says("is less than desired gpu memory|the memory capacity is unbalanced")
        .proves(&[GpuMemoryHeld, ProgramOutOfMemory])
        .advice("See who holds it with `nvidia-smi`, or lower `--gpu-memory-utilization`."),
    kind("allocation-failed", "The GPU's memory is full.")
        .says("out of memory. tried to allocate")
        .unless("hip out of memory")
        .suggests(&[ProgramOutOfMemory, GpuMemoryHeld])
        .guess("The GPU's memory is full: the program needs more than there is, or another process holds some.")
        .advice("Use a smaller batch or model, or a lower precision. `nvidia-smi` shows whether another process \
            holds some."),
    kind("out-of-memory", "The GPU's memory is full.")
        .says("out of memory|outofmemory|out_of_memory|cudaerrormemoryallocation|status_alloc_failed|\
            oom when allocating|failed to cuda calloc|cudamalloc failed|failed to allocate memory|\
            allocation on device|cuda_error_out_of_memory|ran out of memory trying to allocate|\
            unable to allocate cuda|outofmemoryerror|maximum pool size exceeded")
        .beside("cuda|gpu|cupy|cublas|cudnn|resource_exhausted|resourceexhausted|tensor|xla|torch|rmm|on device")
        .unless("out_of_memory.c|this is not a failure|test_|::test")
        .codes(&[2])
        .suggests(&[ProgramOutOfMemory, GpuMemoryHeld])
        .guess("The GPU's memory is full: the program needs more than there is, or another process holds some.")
        .advice("Use a smaller batch or model, or a lower precision. `nvidia-smi` shows whether another process \
            holds some."),
    kind("assertion", "A kernel met a value that it checks for, usually an index or a label out of range.")
        .says("device-side assert triggered|device-side assert\n|cuda_error_assert|cudaerrorassert|srcindex < srcselectdimsize|\
            t >= 0 && t < n_classes|\"index out of bounds\"` failed|input_val >= zero && input_val <= one")
        .codes(&[710])
        .proves(&[ProgramBug])
        .advice("Check indices and labels against their limits. CUDA_LAUNCH_BLOCKING=1, or a run on the CPU, shows \
            the line at fault."),
    kind("bad-access", "A kernel used an address or an instruction that it may not.")
        .says("illegal memory access|illegal_address|illegaladdress|misaligned address|misaligned_address|\
            misalignedaddress|illegal instruction was encountered|illegal_instruction|illegalinstruction|\
            hardware stack error|hardwarestackerror|invalid program counter|on global/shared address space")
        .codes(&[700, 714, 715, 716, 717, 718])
        .suggests(&[ProgramBug, XidLogged, EccUncorrectable, WrongResult])
        .guess("A kernel used a bad address. That is usually a bug in the program or a library, and seldom the \
            hardware.")
        .advice("Run it with CUDA_LAUNCH_BLOCKING=1 to find the kernel. If other programs fail so too, run \
            `gpucheck health`."),
    kind("launch-failed", "A kernel stopped for a reason that the driver does not name.")
        .says("unspecified launch failure|launch_failed|launchfailure|launch timed out and was terminated|\
            launch_timeout|launchtimeout")
        .beside("cuda|launch failure|launch timed")
        .codes(&[719, 702])
        .suggests(&[ProgramBug, XidLogged, GpuLost, EccUncorrectable, GpuThrottled])
        .guess("A kernel stopped: through a bug in it, or because the GPU failed.")
        .advice("Look for an Xid in `sudo dmesg`. With none, run it with CUDA_LAUNCH_BLOCKING=1."),
    kind("too-little-shared-memory", "A kernel wants more on-chip memory than this GPU has.")
        .says("out of resource: shared memory")
        .unless("ignoring this choice")
        .proves(&[GpuLacksFeature, ProgramBug])
        .advice("Use a smaller block size or fewer stages, or another attention back end."),
    kind("bad-launch", "The program launched a kernel in a way that this GPU does not allow.")
        .says("invalid configuration argument|too many resources requested for launch|launch_out_of_resources|\
            launchoutofresources|invalidconfiguration|too many blocks in cooperative launch|when stream is capturing|\
            previous error during capture")
        .beside("cuda|launch|triton|shared memory|captur|argument")
        .codes(&[9, 701, 720, 900, 901])
        .suggests(&[ProgramBug])
        .guess("The program probably launched a kernel with sizes that this GPU does not allow.")
        .advice("Look for an empty or very large tensor. CUDA_LAUNCH_BLOCKING=1 shows the line."),
    kind("two-devices", "The program mixes tensors on different devices.")
        .says("expected all tensors to be on the same device|should be the same or input should be a mkldnn|\
            can't convert cuda:|is not on the expected device|) and weight type (torch.cuda|\
            indices should be either on cpu|expected device cuda|but got backend cuda|but got backend cpu|\
            but got device type cpu|but got device type cuda|cannot be accessed from triton (cpu tensor|\
            input type (torch.cuda.floattensor) and weight type (torch.floatt|device type for generator but found|\
            must be a cuda tensor|must have its parameters and buffers on device|is on cpu, expected it to be on gpu|\
            tensors are not at the same device")
        .proves(&[ProgramBug])
        .advice("Move the model and all of its inputs to one device."),
    kind("bad-argument", "The program passed CUDA something invalid.")
        .says("cuda error: invalid argument|cuda_error_invalid_value|cudaerrorinvalidvalue|invalid resource handle|\
            cuda_error_invalid_handle|invalid device context|cuda_error_invalid_context|context is destroyed|\
            context_is_destroyed|contextisdestroyed|invalidresourcehandle|driver shutting down|\
            cuda_error_deinitialized|driver error: invalid argument|[cuda]: invalid argument|cuda_error_illegal_state")
        .codes(&[1, 4, 201, 400, 401, 709])
        .suggests(&[ProgramBug, LibraryShadowed])
        .guess("The program or a library probably passed CUDA something invalid.")
        .advice("Run it with CUDA_LAUNCH_BLOCKING=1 to find the call."),
    kind("not-supported", "This GPU or its configuration lacks what the program asked for.")
        .says("cuda error: operation not supported|cuda_error_not_supported|cudaerrornotsupported|\
            cuda driver error: operation not supported|cuda_error_not_permitted|\
            cuda error: operation not permitted\n|cudaerrornotpermitted")
        .codes(&[800, 801])
        .suggests(&[VgpuGuest, FeatureUnavailable, MigLimitsVisibility])
        .guess("This GPU, often a virtual one, lacks what the program asked for.")
        .advice("Run `gpucheck doctor` there. It lists what a virtual GPU or MIG instance lacks."),
    kind("solver-start", "One of JAX's CUDA libraries could not start.")
        .says("gpusolverdncreate(&handle) failed|cusolverdncreate(&handle) failed|cusolver internal error|\
            gpublascreate(&handle) failed|failed to initialize blas support|without blas support")
        .suggests(&[LibraryVersionsMixed, ProgramOutOfMemory, LibraryShadowed, GpuMemoryHeld, LibraryTooOld])
        .guess("cuSOLVER or cuBLAS could not start: the CUDA libraries are of mixed releases, or GPU memory is full.")
        .advice("Try with LD_LIBRARY_PATH unset, and then with XLA_PYTHON_CLIENT_PREALLOCATE=false. `gpucheck libs` \
            shows which copies win."),
    kind("library-start", "cuBLAS or cuDNN could not start, often after an earlier error or with memory full.")
        .says("status_not_initialized|could not create cudnn handle|failed to create cublas handle|create cublas handle failed|\
            cudnn_status_internal_error|cusolver_status_internal_error|cufft_internal_error|\
            failed to get convolution algorithm|unable to find a valid cudnn algorithm|\
            unable to find an engine to execute|library not initialized")
        .beside("cublas|cudnn|cusolver|cusparse|cufft|engine|convolution")
        .suggests(&[ProgramOutOfMemory, LibraryVersionsMixed, ProgramBug, LibraryShadowed, GpuMemoryHeld])
        .guess("cuBLAS or cuDNN could not start: GPU memory is full, or the CUDA libraries are of mixed releases.")
        .advice("Check `nvidia-smi` for free memory, and run it with CUDA_LAUNCH_BLOCKING=1 in case an earlier \
            error is to blame."),
    kind("library-call", "cuBLAS or cuDNN refused a call.")
        .says("cublas_status_invalid_value|cublas_status_not_supported|cublas_status_internal_error|\
            cublas_status_execution_failed|cudnn_status_execution_failed|cudnn_status_not_supported|\
            cudnn_status_bad_param|cudnn_status_invalid_value|\
            cudnn_status_mapping_error|cublas_status_mapping_error|\
            no execution plans support the graph|gemm launch failed")
        .unless("plan failed with a cudnnexception")
        .suggests(&[LibraryVersionsMixed, ProgramBug, LibraryShadowed, ArchUnsupported, ReleaseBroken])
        .guess("cuBLAS or cuDNN refused a call, often because parts of two releases are mixed.")
        .advice("Try with LD_LIBRARY_PATH unset. If it still fails, run it on the CPU, where a wrong shape gives a \
            clear error."),
];
