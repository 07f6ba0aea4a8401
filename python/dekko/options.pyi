# The output of `python -m dekko._options`.
from collections.abc import Sequence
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
    time_threshold: float
    time_offset: float
    exclude_cut_seeds: bool
    keep_significant: bool
    keep_threshold: float
    crosstalk: bool
    crosstalk_delta: float
    crosstalk_ratio: float
    et_cut: float
    split: bool
    split_primary: str | Sequence[str]
    split_secondary: str | Sequence[str]
    split_energy: float
    split_neighbours: int
    split_restrict_forward: bool
    share: bool
    shower_scale: float
    abs_energy: bool
    moments: bool
    max_axis_angle: float
    min_r_lateral: float
    min_l_longitudinal: float
    geometry: str | PathLike[str]
    energy_dataset: str
    write_geometry: str | PathLike[str]
    first_event: int
    events: int

class SimulateTopo(Run, total=False):
    first_event: int
    events: int
    seed: int
    photons: int
    pions: int
    jets: int
    et_range: float | Sequence[float]
    pile_up: int
    n_phi: int
    zero_suppression: float

class Integrate(Run, total=False):
    experiments: str | PathLike[str]
    xparm: str | PathLike[str]
    mask: str | PathLike[str]
    mtz: str | PathLike[str]
    gain: float
    min_valid: int
    max_valid: int
    block_frames: int
    d_min: float
    d_max: float
    n_sigma: float
    min_zeta: float
    sigma_m: float
    domain_size: float
    half_mosaicity: float
    sensor_thickness: float
    sensor_mu: float
    polarization_fraction: float
    polarization_normal: float | Sequence[float]
    r1: float
    r2: float
    r3: float
    max_radius: float
    footprint: Literal["measured", "fixed"]
    footprint_sigmas: float
    spot_sigma: float
    bandwidth: float
    profile: Literal["learned", "gaussian"]
    overlap: Literal["exclude", "reject", "off"]
    shells: int
    strong: float
    min_references: int
    min_mass: float
    clip_sigma: float
    fit_rocking: bool

class SimulateBragg(Run, total=False):
    frames: int
    oscillation: float
    size: int | Sequence[int]
    bits: int
    cell: float | Sequence[float]
    wavelength: float
    resolution: float
    intensity: float
    b_factor: float
    background: float
    spot_sigma: float
    sigma_m: float
    saturation: int
    seed: int
    d_min: float
    d_max: float
    n_sigma: float
    min_zeta: float

class Seed(Run, total=False):
    b_field: float
    min_pt: float
    beam_position: float | Sequence[float]
    cot_theta_max: float
    impact_max: float
    r_min: float
    r_max: float
    z_min: float
    z_max: float
    phi_min: float
    phi_max: float
    phi_bin_deflection_coverage: int
    max_phi_bins: int
    num_phi_neighbors: int
    z_bin_edges: float | Sequence[float]
    z_bin_neighbors_bottom: int | Sequence[int]
    z_bin_neighbors_top: int | Sequence[int]
    z_bins_custom_looping: int | Sequence[int]
    r_range_middle: float | Sequence[float]
    r_min_middle: float
    r_max_middle: float
    variable_middle_range: bool
    middle_range_margins: float | Sequence[float]
    delta_r_min: float
    delta_r_max: float
    delta_r_min_bottom: float
    delta_r_max_bottom: float
    delta_r_min_top: float
    delta_r_max_top: float
    delta_z_min: float
    delta_z_max: float
    collision_region_min: float
    collision_region_max: float
    interaction_point_cut: bool
    itk_fast_cuts: bool
    sigma_scattering: float
    rad_length_per_seed: float
    helix_cut_tolerance: float
    triplet_search: Literal["window", "exhaustive"]
    theta_estimate: Literal["chord", "arc"]
    delta_inv_helix_diameter: float
    compat_seed_weight: float
    impact_weight_factor: float
    z_origin_weight_factor: float
    compat_seed_limit: int
    max_seeds_per_spm: int
    max_seeds_per_spm_conf: int
    max_quality_seeds_per_spm_conf: int
    num_seed_increment: float
    seed_weight_increment: float
    use_delta_r_instead_of_top_radius: bool
    seed_confirmation: bool
    conf_central_z: float | Sequence[float]
    conf_r_max: float | Sequence[float]
    conf_n_top_large_r: int | Sequence[int]
    conf_n_top_small_r: int | Sequence[int]
    conf_min_bottom_radius: float | Sequence[float]
    conf_max_z_origin: float | Sequence[float]
    conf_min_impact: float | Sequence[float]
    variance_r: float
    variance_z: float
    volumes: int | Sequence[int]
    truth_min_pt: float
    explain: int | Sequence[int]
    first_event: int
    events: int

class SimulateSeeding(Run, total=False):
    first_event: int
    events: int
    seed: int
    pile_up: int
    particles_per_collision: int
    mean_pt: float
    eta_max: float
    b_field: float
    beam_sigma_z: float
    layer_thickness: float
    resolution: float
    hit_efficiency: float
    noise_fraction: float

class Segments(Run, total=False):
    pull_cut: float
    min_layers: int
    min_layer_fraction: float
    max_slope: float
    max_slope_x: float
    min_lever_x: float
    max_chi2_ndf: float
    max_iterations: int
    extra_sigma: float
    fit_t0: bool
    t0_range: float | Sequence[float]
    t0_step: float
    rt_range: float | Sequence[float]
    rt_coefficients: float | Sequence[float]
    max_bucket_size: int
    first_event: int
    events: int
    write_points: bool

class SimulateMuon(Run, total=False):
    first_event: int
    events: int
    seed: int
    buckets: int
    chambers: Literal["tubes", "twin-tubes", "strips"]
    muons: int
    width: float
    occupancy: float
    delta_rays: float
    efficiency: float
    max_t0: float
    turn_x: float
    turn_y: float
    turn_z: float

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
    scale: float
    dark: float
    extra: str | Sequence[str]
    deterministic: str | Sequence[str]
    sensor_seed: int
    pattern_origin: int | Sequence[int]
    prnu: float
    dsnu: float
    hot_fraction: float
    hot_multiplier: float
    row_offset: float
    column_offset: float
    pixel_offset: float
    full_well: float
    read_noise: float | Sequence[float]
    pre_adc_limit: float
    gain: float
    bits: int
    black_level: int
    white_level: int
    inl_codes: float | Sequence[float]
    inl_offsets: float | Sequence[float]
    digital_gain: float
    count_limit: int
    precision: Literal["auto", "float64", "guarded"]
    emva: bool

class SimulateSensor(Run, total=False):
    scene: Literal["stars", "chart", "flat", "emva"]
    size: int | Sequence[int]
    frames: int
    peak: float
    seed: int
    sky: float
    seeing: float
    steps: int
    spatial_frames: int
    quantum_efficiency: float
    dark_current: float
