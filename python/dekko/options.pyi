# The output of `python -m dekko._options`.
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Literal, TypedDict

class Run(TypedDict, total=False):
    max_memory: str
    batch_size: int
    part: str
    columns: str | Sequence[str]
    compress: bool
    resume: bool
    checkpoint: bool
    quiet: bool

class Cluster(Run, total=False):
    seed_threshold: float
    grow_threshold: float
    terminal_threshold: float
    abs_seed: bool
    abs_grow: bool
    abs_terminal: bool
    two_gaussian: bool
    predicted_as_good: bool
    bad_cells: Literal["drop", "edge"]
    neighbours: Literal["all2d", "all3d", "super3d"]
    restrict_presampler: bool
    restrict_forward: bool
    calorimeters: str | Sequence[str]
    seed_samplings: str | Sequence[str]
    time_cut: bool
    time_threshold: float | str
    time_offset: float | str
    exclude_cut_seeds: bool
    keep_significant: bool
    keep_threshold: float
    crosstalk: bool
    crosstalk_delta: float | str
    crosstalk_ratio: float
    et_cut: float | str
    energy_cut: float | str
    split: bool
    split_primary: str | Sequence[str]
    split_secondary: str | Sequence[str]
    split_energy: float | str
    split_neighbours: int
    split_restrict_forward: bool
    share: bool
    shower_scale: float | str
    abs_energy: bool
    moments: bool
    max_axis_angle: float | str
    min_r_lateral: float | str
    min_l_longitudinal: float | str
    geometry: str | PathLike[str]
    neighbour_map: str | PathLike[str]
    noise_map: str | PathLike[str]
    cell_key: Literal["id", "position"]
    noise: float | str | Sequence[float | str] | Mapping[str, float | str]
    reach: float | str
    gap: float
    energy_dataset: str
    write_geometry: str | PathLike[str]
    member_hits: bool
    first_event: int
    events: int
    tree: str
    hits: str | Sequence[str]
    column: str | Sequence[str] | Mapping[str, str]
    energy_unit: str
    length_unit: str

class SimulateTopo(Run, total=False):
    first_event: int
    events: int
    seed: int
    photons: int
    pions: int
    jets: int
    et_range: float | str | Sequence[float | str]
    pile_up: int
    n_phi: int
    zero_suppression: float

class Integrate(Run, total=False):
    experiments: str | PathLike[str]
    xparm: str | PathLike[str]
    mask: str | PathLike[str]
    mtz: str | PathLike[str]
    refl: str | PathLike[str]
    gain: float | str
    min_valid: int
    max_valid: int
    exclude_frames: float | str | Sequence[float | str]
    block_frames: int
    d_min: float | str
    d_max: float | str
    n_sigma: float | str
    min_zeta: float
    sigma_m: float | str
    domain_size: float | str
    half_mosaicity: float | str
    sensor_thickness: float | str
    sensor_mu: float | str
    polarization_fraction: float
    polarization_normal: float | Sequence[float]
    r1: float | str
    r2: float | str
    r3: float | str
    max_radius: float | str
    footprint: Literal["measured", "fixed"]
    footprint_sigmas: float | str
    spot_sigma: float | str
    bandwidth: float
    profile: Literal["learned", "gaussian"]
    overlap: Literal["exclude", "reject", "off", "fit"]
    shells: int
    strong: float
    min_references: int
    min_mass: float
    clip_sigma: float | str
    fit_rocking: bool

class SimulateBragg(Run, total=False):
    frames: int
    oscillation: float | str
    size: int | Sequence[int]
    bits: int
    cell: float | str | Sequence[float | str]
    wavelength: float | str
    resolution: float | str
    intensity: float | str
    b_factor: float | str
    background: float | str
    spot_sigma: float | str
    sigma_m: float | str
    saturation: int
    seed: int
    halo: float
    arc: float | str
    fading: float
    ice: float | str
    slope: float | str
    split: float | str
    misplaced: float
    blank_every: int
    gain: float | str
    read_noise: float | str
    pedestal: int
    d_min: float | str
    d_max: float | str
    n_sigma: float | str
    min_zeta: float

class Seed(Run, total=False):
    b_field: float | str
    min_pt: float | str
    beam_position: float | str | Sequence[float | str]
    cot_theta_max: float
    impact_max: float | str
    r_min: float | str
    r_max: float | str
    z_min: float | str
    z_max: float | str
    phi_min: float | str
    phi_max: float | str
    phi_bin_deflection_coverage: int
    max_phi_bins: int
    num_phi_neighbors: int
    z_bin_edges: float | str | Sequence[float | str]
    z_bin_neighbors_bottom: int | Sequence[int]
    z_bin_neighbors_top: int | Sequence[int]
    z_bins_custom_looping: int | Sequence[int]
    r_range_middle: float | str | Sequence[float | str]
    r_min_middle: float | str
    r_max_middle: float | str
    variable_middle_range: bool
    middle_range_margins: float | str | Sequence[float | str]
    delta_r_min: float | str
    delta_r_max: float | str
    delta_r_min_bottom: float | str
    delta_r_max_bottom: float | str
    delta_r_min_top: float | str
    delta_r_max_top: float | str
    delta_z_min: float | str
    delta_z_max: float | str
    collision_region_min: float | str
    collision_region_max: float | str
    interaction_point_cut: bool
    itk_fast_cuts: bool
    sigma_scattering: float
    rad_length_per_seed: float
    helix_cut_tolerance: float
    triplet_search: Literal["window", "exhaustive"]
    theta_estimate: Literal["chord", "arc"]
    delta_inv_helix_diameter: float | str
    compat_seed_weight: float
    impact_weight_factor: float | str
    z_origin_weight_factor: float | str
    compat_seed_limit: int
    max_seeds_per_spm: int
    max_seeds_per_spm_conf: int
    max_quality_seeds_per_spm_conf: int
    num_seed_increment: float
    seed_weight_increment: float
    use_delta_r_instead_of_top_radius: bool
    seed_confirmation: bool
    conf_central_z: float | str | Sequence[float | str]
    conf_r_max: float | str | Sequence[float | str]
    conf_n_top_large_r: int | Sequence[int]
    conf_n_top_small_r: int | Sequence[int]
    conf_min_bottom_radius: float | str | Sequence[float | str]
    conf_max_z_origin: float | str | Sequence[float | str]
    conf_min_impact: float | str | Sequence[float | str]
    variance_r: float | str
    variance_z: float | str
    volumes: int | Sequence[int]
    truth_min_pt: float | str
    doublet_time_sigmas: float
    triplet_time_chi2: float
    variance_t: float | str
    allow_missing_times: bool
    strips: bool
    strip_tolerance: float
    explain: int | Sequence[int]
    first_event: int
    events: int
    tree: str
    hits: str | Sequence[str]
    column: str | Sequence[str] | Mapping[str, str]
    energy_unit: str
    length_unit: str

class SimulateSeeding(Run, total=False):
    first_event: int
    events: int
    seed: int
    pile_up: int
    particles_per_collision: int
    mean_pt: float | str
    eta_max: float
    b_field: float | str
    beam_sigma_z: float | str
    layer_thickness: float
    resolution: float | str
    hit_efficiency: float
    noise_fraction: float
    time_resolution: float | str
    beam_sigma_t: float | str
    strips: bool

class Segments(Run, total=False):
    pull_cut: float | str
    min_layers: int
    min_layer_fraction: float
    max_slope: float
    max_slope_x: float
    min_lever_x: float | str
    max_chi2_ndf: float
    max_iterations: int
    extra_sigma: float | str
    fit_t0: bool
    t0_range: float | str | Sequence[float | str]
    t0_step: float | str
    rt_range: float | str | Sequence[float | str]
    rt_coefficients: float | str | Sequence[float | str]
    max_bucket_size: int
    first_event: int
    events: int
    tree: str
    hits: str | Sequence[str]
    column: str | Sequence[str] | Mapping[str, str]
    energy_unit: str
    length_unit: str
    write_points: bool

class SimulateMuon(Run, total=False):
    first_event: int
    events: int
    seed: int
    buckets: int
    chambers: Literal["tubes", "twin-tubes", "strips"]
    muons: int
    width: float | str
    occupancy: float
    delta_rays: float
    efficiency: float
    max_t0: float | str
    turn_x: float | str
    turn_y: float | str
    turn_z: float | str

class Sensor(Run, total=False):
    mode: Literal["adc", "counting"]
    generator: Literal["xorshift", "philox"]
    frame_seeding: Literal["step", "burst"]
    seed: int
    frames: int
    first_frame: int
    size: int | Sequence[int]
    origin: int | Sequence[int]
    sensor_size: int | Sequence[int]
    scale: float | str
    dark: float | str
    extra: str | Sequence[str]
    deterministic: str | Sequence[str]
    sensor_seed: int
    pattern_origin: int | Sequence[int]
    prnu: float
    dsnu: float
    hot_fraction: float
    hot_multiplier: float
    row_offset: float | str
    column_offset: float | str
    pixel_offset: float | str
    full_well: float | str
    read_noise: float | str | Sequence[float | str]
    pre_adc_limit: float | str
    gain: float | str
    bits: int
    black_level: int
    white_level: int
    inl_codes: float | str | Sequence[float | str]
    inl_offsets: float | str | Sequence[float | str]
    digital_gain: float
    count_limit: int
    dead_time: float
    diffusion: float | str
    cosmic_rays: float
    cosmic_depth: float | str
    cosmic_charge: float | str
    reads: int
    cic: float | str
    em_gain: float
    em_stages: int
    em_full_well: float | str
    ipc: float | Sequence[float]
    read_noise_spread: float
    row_noise: float | str
    gain_spread: float
    column_gain_spread: float
    precision: Literal["auto", "float64", "guarded"]
    hdu: str
    dark_map: str | PathLike[str]
    response_map: str | PathLike[str]
    offset_map: str | PathLike[str]
    read_noise_map: str | PathLike[str]
    gain_map: str | PathLike[str]
    black_map: str | PathLike[str]
    negative: Literal["refuse", "zero", "flag"]
    undefined: Literal["refuse", "zero", "flag"]
    emva: bool
    emva_pattern: int | Sequence[int]

class SimulateSensor(Run, total=False):
    scene: Literal["stars", "chart", "flat", "emva"]
    size: int | Sequence[int]
    frames: int
    peak: float | str
    seed: int
    sky: float | str
    seeing: float | str
    steps: int
    spatial_frames: int
    quantum_efficiency: float
    dark_current: float | str
