"""The mapper's thresholds: one options struct for each algorithm, and `MapperOptions` for all.

Lengths named `_px` are in mapper pixels: those of the image that was searched for features. A
deviation is a standard deviation. A focal length is trusted if it comes from EXIF, the user or a
calibration, and otherwise guessed. Changing a default changes the models, so raise the mapping
job's `revision` with it.
"""

from dataclasses import dataclass, field, replace
from typing import Self

from slackwater.vision.geo.gps_alignment import GpsAlignmentOptions
from slackwater.vision.geo.upright import UprightOptions
from slackwater.vision.geometry.global_positioning import GlobalPositioningOptions
from slackwater.vision.geometry.rotation_averaging import RotationAveragingOptions
from slackwater.vision.two_view.focal import FocalGuessOptions
from slackwater.vision.two_view.relative_pose import RelativePoseOptions


@dataclass(frozen=True, kw_only=True)
class IntrinsicsPriorOptions:
    """The usual widths of the priors on a camera's offsets, which `camera_arrays` describes.

    All other widths are 0, unless the photos give evidence for more.
    """

    zoom: float = 0.01
    """The width for a trusted focal length."""
    guessed_zoom: float = 0.25
    """The width for a guessed focal length, which the evidence does not change."""
    principal_point: float = 0.006
    radial: float = 0.1
    named: float = 0.01
    """The width for the aspect and each further coefficient, in a model that the user has named."""
    min_sharing_photos: int = 3
    """A camera with this many photos counts as shared: they determine its lens together."""


@dataclass(frozen=True, kw_only=True)
class EvidenceOptions:
    """A gain is the natural logarithm of the factor by which a wider prior raises the evidence."""

    max_photos: int = 24
    """In a larger model, the evidence comes from this many photos around the worst-fitting one."""
    search: tuple[float, float, int] = (1e-4, 1, 41)
    """The least and greatest width that are tried, and the number of geometric steps."""
    max_sweeps: int = 4
    """Each width's evidence depends on the others, so all are chosen up to this many times."""
    min_gain: float = 100.0
    """A camera's prior is widened for more than this gain, if the errors are not overdispersed.

    Independent errors would need far less. But the bias of keypoints is alike in all photos, and
    gains some tens for a parameter that the views hardly determine.
    """
    min_gain_within_camera: float = 30.0
    """The same for a folder or a photo, whose offsets such a common bias does not affect."""
    min_gain_per_offset: float = 2.0
    """Added to either for each offset that the wider prior sets free."""
    large_gain_share: float = 0.12
    """A prior is always widened if that saves this share of the cost.

    Nothing less widens a prior that is there anyway, such as that on the focal length in EXIF.
    A rolling shutter over flat ground saves several per cent with a focal length that is far off.
    """
    independent_residuals: int = 400
    """A camera's residuals weigh no more than this many against a trusted focal length.

    The camera model's own error is the same in every photo, and does not average out. It would
    otherwise move a focal length that the views hardly show, as over flat ground.
    """
    in_use_deviations: float = 3.0
    """In a large model, a prior stays wide while its offsets spread this many usual widths."""
    min_noise_px: float = 0.05
    """Added to the noise, so that very sharp photos do not make a lens's flaws look important."""


@dataclass(frozen=True, kw_only=True)
class BundleAdjustmentOptions:
    loss_scale_px: float = 1.0
    """The scale of the Cauchy loss: errors well beyond it hardly count."""
    noise_per_loss_scale: float = 0.4
    """An observation's deviation as a share of the loss scale. It sets the priors' weight."""
    initial_damping: float = 1e-5
    min_damping: float = 1e-9
    """Some damping must remain, because the coordinate frame is not fixed."""
    max_damping: float = 1e2
    """If even this much damping gives no better step, the adjustment ends."""
    point_steps: int = 2
    """Gauss-Newton steps on the points after each camera step.

    The first follows the cameras, and the second corrects the linearisation error.
    """
    cost_tolerance: float = 3e-3
    """Convergence needs a step that lowers the cost by less than this share."""
    gps_cost_tolerance: float = 0.03
    """Convergence also needs the cost of the GPS priors to change by less than this share."""
    rotation_tolerance_deg: float = 0.1
    """Convergence also needs no photo to rotate by this much relative to another."""
    max_offset_step: float = 10
    """A step that changes an offset of the intrinsics by more is refused, since it may overflow."""
    max_dense_blocks: int = 200
    """Up to this many poses and cameras, the dense solver is used.

    The sparse solver would save less time than it takes to load SciPy.
    """

    def with_loss_scale(self, loss_scale_px: float) -> Self:
        return replace(self, loss_scale_px=loss_scale_px)


@dataclass(frozen=True, kw_only=True)
class TrackSelectionOptions:
    per_photo: int = 100
    """Bundle adjustment uses this many of each photo's longest tracks, which fix its pose well."""
    two_view_quota: int = 100
    """Two-view tracks are used only to bring a photo up to this many tracks.

    They come last because no third view checks their depth.
    """
    long_track_views: int = 6
    """Tracks with more views rank no higher: they are slow, and cluster in the scene's middle."""


@dataclass(frozen=True, kw_only=True)
class TriangulationOptions:
    max_error_px: float = 4.0
    """An observation with a larger error is left out. The limit allows for rough early poses."""
    min_angle_deg: float = 0.7
    """A point with a smaller triangulation angle is dropped, since its depth is mostly noise."""


@dataclass(frozen=True, kw_only=True)
class AbsolutePoseOptions:
    max_error_px: float = 4.0
    """RANSAC's inlier threshold. It allows for a camera that is not calibrated yet."""
    min_inliers: int = 12
    """A photo needs this many points, both to be registered and to stay registered."""
    min_inlier_share: float = 0.25
    """A smaller share of inliers may be a chance fit, and takes RANSAC long to find."""
    max_correspondences: int = 150
    """More correspondences only cost time, since bundle adjustment refines the pose."""
    zoom_search: tuple[float, float, int] = (0.35, 2.8, 13)
    """The least and greatest factor tried on a new camera's focal length, and how many to try."""
    skip_zoom_inlier_share: float = 0.8
    """No other focal length is tried once a pose has this share of inliers."""
    min_zoomed_inliers: int = 30
    """A pose with another focal length needs this many inliers.

    With a free focal length, a few points can also fit the object's mirror image.
    """
    min_zoomed_inlier_share: float = 0.5
    """Another focal length also needs this share of inliers, for the same reason."""


@dataclass(frozen=True, kw_only=True)
class InitialPairOptions:
    """A pair's score is its number of matches in front of both cameras, times their angle."""

    min_angle_deg: float = 1.0
    """A pair with a smaller triangulation angle gives no depths to register photos against."""
    sufficient_angle_deg: float = 8.0
    """The angle in the score is capped at this, since a wider one gives no better start."""
    sufficient_score_share: float = 0.7
    """A pair is taken once it has this share of the best score that an unscored pair could have."""
    max_scored_pairs: int = 300
    """Only this many pairs with enough parallax are considered, those with the most inliers."""
    deciding_photos: int = 4
    """This many photos tell which of a planar pair's two poses is the real one."""


@dataclass(frozen=True, kw_only=True)
class IncrementalOptions:
    global_adjustment_growth: float = 1.35
    """The whole model is adjusted each time it grows by this factor, so the cost stays linear."""
    photos_per_local_adjustment: int = 6
    """Each batch of this many new photos is adjusted alone, between the global adjustments."""
    retry_growth: float = 1.2
    """A photo that failed to register is retried when its visible points grow by this factor."""
    global_iterations: int = 5
    local_iterations: int = 2
    early_photos: int = 5
    """A model of up to this many photos gets `early_iterations`."""
    early_iterations: int = 20
    """More than `global_iterations`, since a guessed focal length may still be far off."""


@dataclass(frozen=True, kw_only=True)
class GlobalStartOptions:
    max_photos: int = 1000
    """A larger group is not tried, since the time grows with the cube of its size."""
    rotation_averaging: RotationAveragingOptions = field(default_factory=RotationAveragingOptions)
    max_residual_deg: float = 10.0
    """A pair whose rotation disagrees more with the averaged ones is false."""
    positioning: GlobalPositioningOptions = field(default_factory=GlobalPositioningOptions)
    tolerance_factors: tuple[float, ...] = (16, 4, 1)
    """The rough poses are adjusted once with each of these factors on the limits for errors."""


@dataclass(frozen=True, kw_only=True)
class CalibrationOptions:
    iterations: int = 50
    """The iteration limit of each bundle adjustment in calibration and in the final refinement.

    Most need a few. But a long chain that a wrong lens has bent straightens only in small steps.
    """

    max_rounds: int = 4
    """The widths of the priors are chosen again at most this often, each time from a better fit."""
    settled_width_factor: float = 2.0
    """The widths have settled once none changes by this factor."""

    fisheye_suspect_k1: float = -0.15
    """A camera with a lower k1 is also tried as a fisheye.

    A perspective model imitates a fisheye with k1 = -1/3. A rectilinear lens is far nearer to 0.
    """
    max_fisheye_focal_ratio: float = 0.75
    """No fisheye is tried above this focal length divided by the image's longer side.

    In so narrow a view, two radial terms fit any projection.
    """


@dataclass(frozen=True, kw_only=True)
class ExtensionOptions:
    """The options for adding photos to a previous model, which an earlier run has made."""

    min_shared_photos: int = 2
    """A previous model is extended only if this many of its photos remain. One gives no scale."""
    few_new_share: float = 0.15
    """If less than this share of the photos are new, some global adjustments are skipped.

    So few photos hardly move the others.
    """
    max_median_error_px: float = 0.6
    """If a new photo's median error is larger, the cameras are calibrated again."""


@dataclass(frozen=True, kw_only=True)
class KeypointRefinementOptions:
    min_correlation: float = 0.85
    """Patches that correlate less do not show the same surface."""
    max_shift_px: float = 1.5
    """A patch that moves further has slid to another feature."""
    variance_factor: float = 4
    """Neighbouring pixels share their errors, so a fit underestimates its variance this much."""
    variance_floor: float = 0.06**2
    """Added to each variance, in decoded pixels squared, since surfaces are not quite flat."""
    old_neighbours_per_photo: int = 3
    """When a model is extended, this many old photos are decoded for each new one."""
    max_anchor_variance_share: float = 0.9
    """An anchor's variance must be below this share of an unrefined keypoint's variance.

    An anchor is an observation that an earlier run has refined. It stays where it is, and the new
    photos' observations of its track are aligned with it.
    """


@dataclass(frozen=True, kw_only=True)
class FinalRefinementOptions:
    tracks: TrackSelectionOptions = field(default=TrackSelectionOptions(per_photo=700))
    """The last adjustments set the accuracy, so they use more tracks."""
    checked_tracks: TrackSelectionOptions = field(
        default=TrackSelectionOptions(per_photo=700, two_view_quota=0)
    )
    """The first of them trusts only tracks that a third view has checked.

    Two views of a repeated pattern, such as a row of windows, can match falsely and still fit a
    pose that is a few degrees off. Under the right pose they show as outliers.
    """
    max_calibration_rounds: int = 2
    """The priors' widths are chosen again at most this often. Little is left to find by now."""
    point_loss_scale_px: float = 0.5
    """The loss scale for refining all points, before the noise has been measured."""
    loss_scale_per_median: float = 2.0
    """Afterwards, the loss scale is this multiple of the median error."""
    two_view_error_factor: float = 2.0
    """Multiplies the median error if all points have only two views.

    Such a point has three unknowns for four residuals, so its errors show only half of the noise.
    """
    outlier_error_per_median: float = 8.0
    """An observation whose error exceeds this multiple of the median is dropped."""
    min_outlier_error_px: float = 0.75
    """Smaller errors are always kept, since they are normal for an unrefined keypoint."""
    max_error_px: float = 2.0
    """Larger errors are always dropped."""
    min_shared_points: int = 10
    """An observation needs a photo in its track with which its own shares this many points.

    Fewer are what fits by chance of a false pair's matches, and those few would pin a weak pose.
    """
    stray_spreads: float = 8.0
    """A two-view point's log distance may be this many mean deviations from its photo's mean."""
    stray_factor: float = 1.5
    """Its distance may differ by this factor in addition, as a tree's does from flat ground."""


@dataclass(frozen=True, kw_only=True)
class ValidationOptions:
    """Agreement is the share of verified matches that lie in pairs which the model explains."""

    max_epipolar_error_px: float = 2.0
    """A model explains a pair if the median Sampson error of its matches is below this."""
    matches_per_pair: int = 32
    """The matches sampled from each pair. A small sample tells a right model from a wrong one."""
    min_photo_agreement: float = 0.4
    """A photo with less agreement is misplaced, and is removed."""
    min_model_agreement: float = 0.7
    """A model with less agreement is rejected."""
    convincing_agreement: float = 0.9
    """A model with this much agreement is convincing: it needs no comparison with others."""
    min_points: int = 30
    """A model with fewer points may be a chance fit."""
    min_median_angle_deg: float = 1.0
    """Photos with a smaller triangulation angle are a panorama, and show no depth."""


@dataclass(frozen=True, kw_only=True)
class LensErrors:
    """The deviations of the offsets that `camera_arrays` describes."""

    zoom: float
    aspect: float
    principal_point: float
    radial: float = 0.0
    further_distortion: float = 0.0


@dataclass(frozen=True, kw_only=True)
class UncertaintyOptions:
    tracks: TrackSelectionOptions = field(default=TrackSelectionOptions(per_photo=300))
    """More tracks would not count; see `independent_residuals_per_photo`."""
    camera_errors: LensErrors = LensErrors(
        zoom=0.02, aspect=0.002, principal_point=0.015, radial=0.1, further_distortion=0.0005
    )
    """How far an ordinary camera may be from its nominal values."""
    photo_errors: LensErrors = LensErrors(zoom=3e-4, aspect=1e-4, principal_point=5e-4)
    """How far its photos may differ unnoticed, as focus, stabiliser and shutter move."""
    independent_residuals_per_photo: int = 300
    """More residuals add no certainty, since keypoints also err alike in neighbouring photos.

    The measured overdispersion misses those errors.
    """
    max_photo_deg: float = 0.7
    """A photo is uncertain if the median deviation of its pairs is at least this.

    True errors reach three times the deviation, and two degrees show in a dense model.
    """
    max_typical_deg: float = 1.0
    """A model is refused if the root mean square of its pairs' deviations is at least this."""
    max_uncalibrated_deg: float = 0.35
    """The limit instead if no focal length is trusted, since that absorbs systematic errors."""
    max_flexible_deg: float = 2.0
    """The limit instead for a chain, a plane or a ring, in which only overlapping pairs count.

    However well they were photographed, a chain drifts, a plane may bow, and a turntable's ring
    leaves the principal point open.
    """
    chain_photos: int = 25
    """A model of this many photos counts as a chain."""
    plane_share: float = 0.75
    """The scene is a plane if a homography fits more than this share of the pairs."""
    ring_angle_deg: float = 155.0
    """The photos form a ring if one is turned this far against another."""
    min_flexible_photos: int = 5
    """Fewer photos count as none of these, since more of them would help."""
    short_baseline_share: float = 0.1
    """The direction of a baseline under this share of the longest one counts less.

    Two photos taken from one spot have no direction between them, however good their poses.
    """
    max_photos: int = 120
    """In a larger model, the covariance is computed for a sample of this many photos."""


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """The options for trying strategies, and for choosing among their candidate models."""

    max_initial_pairs: int = 3
    """Each initial pair costs a whole reconstruction, so few are tried."""
    max_checked_models: int = 3
    """If the final check refuses a candidate, the next is refined, up to this many in all."""
    nearly_all_share: float = 0.9
    """A convincing model with more than this share of the photos ends the search."""
    concession_penalty: float = 1.25
    """Each concession divides a model's score by this: freer cameras fit more even when wrong.

    A concession is letting a camera's photos differ, or ignoring a focal length in EXIF.
    """
    min_photos_to_confirm_cameras: int = 4
    """A convincing model of this many photos, with no concession, confirms the initial cameras.

    The strategies that distrust those cameras are then skipped. Fewer photos can fit wrong cameras
    too.
    """
    min_photos_in_further_model: int = 3
    """The photos that a model leaves out may form a further model, if it has this many of them.

    Fewer photos cannot check each other's poses.
    """
    small_model_photos: int = 20
    """A model of up to this many photos does not end the search if it has a concession.

    In so small a model, an extra camera can make a misplaced photo fit. The rule does not apply to
    a run that extends earlier models.
    """
    min_calibrating_photos: int = 5
    """A camera calibrated from this many photos is trusted in this run's later models."""
    other_focal_ratios: tuple[float, ...] = (1.0, 2.0, 0.5)
    """Focal lengths to try if the guess fails, as multiples of the image's longer side."""
    recoverable_focal_factor: float = 1.4
    """A focal length to try is skipped if it is within this factor of the guess.

    Bundle adjustment would have reached it from the guess.
    """


@dataclass(frozen=True, kw_only=True)
class MapperOptions:
    seed: int = 0
    """RANSAC's random seed."""
    search: SearchOptions = field(default_factory=SearchOptions)
    focal_guess: FocalGuessOptions = field(default_factory=FocalGuessOptions)
    relative_pose: RelativePoseOptions = field(default_factory=RelativePoseOptions)
    initial_pair: InitialPairOptions = field(default_factory=InitialPairOptions)
    incremental: IncrementalOptions = field(default_factory=IncrementalOptions)
    global_start: GlobalStartOptions = field(default_factory=GlobalStartOptions)
    absolute_pose: AbsolutePoseOptions = field(default_factory=AbsolutePoseOptions)
    triangulation: TriangulationOptions = field(default_factory=TriangulationOptions)
    tracks: TrackSelectionOptions = field(default_factory=TrackSelectionOptions)
    bundle_adjustment: BundleAdjustmentOptions = field(default_factory=BundleAdjustmentOptions)
    intrinsics: IntrinsicsPriorOptions = field(default_factory=IntrinsicsPriorOptions)
    evidence: EvidenceOptions = field(default_factory=EvidenceOptions)
    calibration: CalibrationOptions = field(default_factory=CalibrationOptions)
    extension: ExtensionOptions = field(default_factory=ExtensionOptions)
    validation: ValidationOptions = field(default_factory=ValidationOptions)
    keypoints: KeypointRefinementOptions = field(default_factory=KeypointRefinementOptions)
    final: FinalRefinementOptions = field(default_factory=FinalRefinementOptions)
    uncertainty: UncertaintyOptions = field(default_factory=UncertaintyOptions)
    upright: UprightOptions = field(default_factory=UprightOptions)
    gps: GpsAlignmentOptions = field(default_factory=GpsAlignmentOptions)
